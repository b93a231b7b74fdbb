//! The consumers. Each acts in one transaction, which also holds the message's id and whatever it sends.

use crate::customers::Story;
use crate::shop::{self, CHECKS, ERRORS, Notice, PAYMENTS, REFUNDS, Shop, Transaction};
use futures_util::future::try_join_all;
use leveret_client::{Backoff, Consumer, Delivery, Failure, Recoverer, Retry};
use std::sync::Arc;
use std::time::Duration;

/// Returns only if the broker refuses something.
pub async fn consume(shop: &Arc<Shop>) -> anyhow::Result<()> {
    let consumers = [PAYMENTS, CHECKS, REFUNDS, ERRORS].map(|key| {
        let recoverer = match key {
            ERRORS => Recoverer::Requeue,
            _ => Recoverer::Republish { exchange: shop.name.clone(), routing_key: Some(ERRORS.into()) },
        };
        // Every crash adds to a queue's delivery count, so a real service is generous here too.
        let retry = Retry::Stateful(Backoff::new(Duration::from_millis(10)).attempts(10));
        let consumer = Consumer::new(&shop.broker, shop.queue(key)).concurrency(4).retry(retry).recoverer(recoverer);
        let shop = shop.clone();
        consumer.run(move |delivery| handle(shop.clone(), key, delivery), std::future::pending())
    });
    try_join_all(consumers).await?;
    Ok(())
}

async fn handle(shop: Arc<Shop>, key: &str, delivery: Delivery) -> Result<(), Failure> {
    let order = match key {
        ERRORS => delivery.message_id().and_then(|id| id.parse().ok()).unwrap_or(-1),
        _ => delivery.json::<Notice>()?.order,
    };
    let mut transaction = shop.pool.begin().await?;
    if shop.inbox.is_new(&mut transaction, &delivery).await? {
        // Nothing but the inbox keeps this from being written twice.
        shop::record(&mut transaction, order, key).await?;
        match key {
            PAYMENTS => mark_paid(&shop, &mut transaction, order).await?,
            CHECKS => check(&shop, &mut transaction, order).await?,
            REFUNDS => refund(&shop, &mut transaction, order).await?,
            _ => {}
        }
        if Story::of(order) == Story::HandlerFailsAtFirst && delivery.attempt() < 3 {
            return Err(Failure::passing("the warehouse did not answer"));
        }
    }
    Ok(transaction.commit().await?)
}

async fn mark_paid(shop: &Shop, transaction: &mut Transaction, order: i64) -> Result<(), Failure> {
    if shop::change_state(transaction, order, "unpaid", "paid").await? && Story::of(order) == Story::IsRefunded {
        shop.outbox.add(transaction, &shop.notice(REFUNDS, order)?).await?;
    }
    Ok(())
}

/// A notice can be lost, so only the payment service can say that an order is unpaid.
async fn check(shop: &Shop, transaction: &mut Transaction, order: i64) -> Result<(), Failure> {
    let payment = sqlx::query("SELECT order_id FROM payments WHERE order_id = $1").bind(order);
    if payment.fetch_optional(&mut **transaction).await?.is_some() {
        mark_paid(shop, transaction, order).await?;
    } else if shop::change_state(transaction, order, "unpaid", "cancelled").await? {
        shop::add_stock(transaction, order, 1).await?;
    }
    Ok(())
}

async fn refund(shop: &Shop, transaction: &mut Transaction, order: i64) -> Result<(), Failure> {
    if shop::change_state(transaction, order, "paid", "refunded").await? {
        shop::add_stock(transaction, order, 1).await?;
        shop.outbox.add(transaction, &shop.notice(PAYMENTS, order)?.id(&format!("late-{order}"))?).await?;
    }
    Ok(())
}
