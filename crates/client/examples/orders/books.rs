//! Comparing what happened to every order with what its story calls for.

use crate::customers::Story;
use crate::shop::{CHECKS, ERRORS, FIRST_STOCK, ITEMS, PAYMENTS, REFUNDS, Shop};
use anyhow::Result;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// The books are closed once nothing has happened for this long, or for the longer time if something is missing.
const QUIET: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(60);

/// The messages that must each be handled once, and then the states that the order goes through.
fn effects_of(story: Story) -> &'static [&'static str] {
    match story {
        Story::Pays | Story::NoticeComesTwice | Story::HandlerFailsAtFirst => &[CHECKS, PAYMENTS, "paid"],
        Story::NoticeIsLost => &[CHECKS, "paid"],
        Story::NeverPays => &[CHECKS, "cancelled"],
        Story::IsRefunded => &[CHECKS, PAYMENTS, REFUNDS, PAYMENTS, "paid", "refunded"],
        Story::NoticeIsPoison => &[CHECKS, ERRORS, "paid"],
    }
}

fn last_state(order: i64) -> &'static str {
    effects_of(Story::of(order)).last().expect("every order ends somehow")
}

/// Prints the books, and returns whether they balance.
pub async fn audit(shop: &Shop, orders: i64) -> Result<bool> {
    let mut expected: BTreeMap<(i64, String), i64> = BTreeMap::new();
    for order in 0..orders {
        effects_of(Story::of(order))
            .iter()
            .for_each(|&effect| *expected.entry((order, effect.into())).or_default() += 1);
    }
    await_quiet(shop, expected.values().sum()).await?;

    let effects = sqlx::query_as("SELECT order_id, effect, COUNT(*) FROM effects GROUP BY order_id, effect");
    let found: BTreeMap<(i64, String), i64> = effects
        .fetch_all(&shop.pool)
        .await?
        .into_iter()
        .map(|(order, effect, count)| ((order, effect), count))
        .collect();
    let states: Vec<(i64, String)> = sqlx::query_as("SELECT id, state FROM orders").fetch_all(&shop.pool).await?;
    let stock: Vec<i64> = sqlx::query_scalar("SELECT units FROM stock").fetch_all(&shop.pool).await?;

    let total = |effects: &BTreeMap<(i64, String), i64>, name: &str| -> i64 {
        effects.iter().filter(|((_, effect), _)| effect == name).map(|(_, count)| count).sum()
    };
    let surplus = |more: &BTreeMap<(i64, String), i64>, less: &BTreeMap<(i64, String), i64>| -> i64 {
        more.iter().map(|(key, count)| (count - less.get(key).unwrap_or(&0)).max(0)).sum()
    };
    let effect_row = |label, name| (label, total(&found, name), total(&expected, name));
    let sold = (0..orders).filter(|&order| last_state(order) == "paid").count() as i64;
    let rows = [
        ("orders placed", states.len() as i64, orders),
        effect_row("payment notices", PAYMENTS),
        effect_row("delayed checks", CHECKS),
        effect_row("marked paid", "paid"),
        effect_row("cancelled", "cancelled"),
        effect_row("refunded", "refunded"),
        effect_row("in the error queue", ERRORS),
        ("units out of stock", ITEMS * FIRST_STOCK - stock.iter().sum::<i64>(), sold),
        ("effects missing", surplus(&expected, &found), 0),
        ("effects repeated", surplus(&found, &expected), 0),
        ("in a wrong state", states.iter().filter(|(order, state)| state != last_state(*order)).count() as i64, 0),
    ];
    println!("{:20}{:>10}{:>10}", "", "found", "expected");
    rows.iter().for_each(|(label, found, expected)| println!("{label:20}{found:>10}{expected:>10}"));
    let is_balanced = rows.iter().all(|(_, found, expected)| found == expected);
    println!("The books {}.", if is_balanced { "balance" } else { "DO NOT balance" });
    Ok(is_balanced)
}

async fn await_quiet(shop: &Shop, effects_due: i64) -> Result<()> {
    let (mut seen, mut changed_at) = (-1, Instant::now());
    while changed_at.elapsed() < if seen >= effects_due { QUIET } else { PATIENCE + shop.check_after } {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM effects").fetch_one(&shop.pool).await?;
        if count != seen {
            (seen, changed_at) = (count, Instant::now());
        }
        tokio::time::sleep(QUIET / 4).await;
    }
    Ok(())
}
