//! On SQLite, and also on the PostgreSQL server that `LEVERET_TEST_POSTGRES` names.

use crate::support::*;
use leveret_client::exactly_once::{Database, Inbox, Outbox};
use leveret_client::{Consumer, Message, Publisher, Queue, Topology};
use sqlx::Pool;
use std::time::Duration;

const HOUR: Duration = Duration::from_secs(3600);

async fn inbox_passes_an_id_once_for_each_consumer<DB: Database>(server: &Server, pool: &Pool<DB>) {
    let broker = server.broker(Topology::new().queue(Queue::new("in")));
    let no_id = to("in", 2).with(|_| Default::default());
    fill(&broker, [to("in", 1).id("订单'1").unwrap(), no_id]).await;
    let seen = Running::start(Consumer::new(&broker, "in"), async |_| Ok(())).see(2).await;
    let (shipping, billing) = tokio::try_join!(Inbox::open(pool, "shipping"), Inbox::open(pool, "billing")).unwrap();
    let is_new = async |inbox: &Inbox<DB>, commits: bool| {
        let mut transaction = pool.begin().await.unwrap();
        let is_new = inbox.is_new(&mut transaction, &seen[0]).await.unwrap();
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
        is_new
    };
    assert!(is_new(&shipping, false).await);
    let (first, second) = tokio::join!(is_new(&shipping, true), is_new(&shipping, true));
    assert!(first != second && is_new(&billing, true).await);
    assert_eq!((shipping.prune(HOUR).await.unwrap(), is_new(&shipping, true).await), (0, false));
    assert_eq!((shipping.prune(Duration::ZERO).await.unwrap(), is_new(&shipping, true).await), (2, true));
    assert!(shipping.is_new(&mut pool.begin().await.unwrap(), &seen[1]).await.unwrap_err().is_fatal());
}

async fn outbox_sends_what_was_committed_and_keeps_what_is_returned<DB: Database>(server: &Server, pool: &Pool<DB>) {
    let outbox = Outbox::open(pool).await.unwrap();
    let whole = to("out", 3).correlated("单号").with(|it| it.with_priority(4));
    let batches: [(&[Message], _); 2] =
        [(&[to("out", 0)], false), (&[to("late", 1), to("out", 2), whole.clone()], true)];
    for (messages, commits) in batches {
        let mut transaction = pool.begin().await.unwrap();
        for message in messages {
            outbox.add(&mut transaction, message).await.unwrap();
        }
        if commits { transaction.commit().await } else { transaction.rollback().await }.unwrap();
    }
    let publisher = Publisher::builder(&server.broker(Topology::new().queue(Queue::new("out")))).start();
    assert_eq!(outbox.relay_once(&publisher).await.unwrap(), 3);
    let sent = server.drain("out").await;
    assert_eq!(numbers(&sent), [2, 3]);
    assert_eq!(
        (sent[1].properties.message_id(), sent[1].properties.priority()),
        (whole.properties().message_id(), &Some(4))
    );

    assert_eq!(outbox.prune().await.unwrap(), 0);
    let outbox = outbox.retention(Duration::ZERO);
    assert_eq!(outbox.prune().await.unwrap(), 2);
    server.broker(Topology::new().queue(Queue::new("late"))).declare().await.unwrap();
    tokio::select! {
        () = outbox.relay(&publisher) => unreachable!(),
        late = server.next_in("late") => assert_eq!(numbers(&late), [1]),
    }
}

#[tokio::test]
async fn on_sqlite() {
    let server = Server::started().await;
    let pool = sqlx::SqlitePool::connect(&format!("sqlite://{}/test.db?mode=rwc", server.folder.path().display()))
        .await
        .unwrap();
    inbox_passes_an_id_once_for_each_consumer(&server, &pool).await;
    outbox_sends_what_was_committed_and_keeps_what_is_returned(&server, &pool).await;
}

#[cfg(feature = "postgres")]
#[tokio::test]
async fn on_postgres() {
    let url = std::env::var("LEVERET_TEST_POSTGRES").expect("tests/postgres starts a server, and sets this");
    let (server, pool) = (Server::started().await, sqlx::PgPool::connect(&url).await.unwrap());
    sqlx::raw_sql("DROP TABLE IF EXISTS leveret_inbox, leveret_outbox").execute(&pool).await.unwrap();
    inbox_passes_an_id_once_for_each_consumer(&server, &pool).await;
    outbox_sends_what_was_committed_and_keeps_what_is_returned(&server, &pool).await;
}
