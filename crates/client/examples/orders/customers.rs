//! Placing orders, and what goes wrong with each. That follows from its number, so the books know what to expect.

use crate::shop::{self, CHECKS, PAYMENTS, Shop};
use anyhow::Result;
use leveret_client::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Story {
    Pays,
    NoticeComesTwice,
    NoticeIsLost,
    NeverPays,
    /// After the refund the payment notice comes once more, under a new id.
    IsRefunded,
    HandlerFailsAtFirst,
    /// The notice is not JSON.
    NoticeIsPoison,
}

impl Story {
    pub fn of(order: i64) -> Self {
        match order % 100 {
            0..10 => Self::NoticeComesTwice,
            10..20 => Self::NoticeIsLost,
            20..35 => Self::NeverPays,
            35..40 => Self::IsRefunded,
            40..43 => Self::HandlerFailsAtFirst,
            43 => Self::NoticeIsPoison,
            _ => Self::Pays,
        }
    }
}

pub async fn place_orders(shop: &Shop, count: i64) -> Result<()> {
    let placed: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM orders").fetch_one(&shop.pool).await?;
    for order in placed..count {
        let mut transaction = shop.pool.begin().await?;
        sqlx::query("INSERT INTO orders VALUES ($1, 'unpaid')").bind(order).execute(&mut *transaction).await?;
        shop::add_stock(&mut transaction, order, -1).await?;
        shop.outbox.add(&mut transaction, &shop.notice(CHECKS, order)?.delay(shop.check_after)).await?;

        // The payment service's part. It shares the transaction only so that the example can be killed anywhere.
        let notices = match Story::of(order) {
            Story::NeverPays | Story::NoticeIsLost => vec![],
            Story::NoticeComesTwice => vec![shop.notice(PAYMENTS, order)?; 2],
            Story::NoticeIsPoison => vec![Message::new(&shop.name, PAYMENTS, "<html>")?.id(&order.to_string())?],
            _ => vec![shop.notice(PAYMENTS, order)?],
        };
        if Story::of(order) != Story::NeverPays {
            sqlx::query("INSERT INTO payments VALUES ($1)").bind(order).execute(&mut *transaction).await?;
        }
        for notice in notices {
            shop.outbox.add(&mut transaction, &notice).await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}
