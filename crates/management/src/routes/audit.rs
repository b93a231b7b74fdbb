//! Who did what.

use crate::held::{self, OpaqueKind};
use crate::http::{Operation, Query, Reply, Requester, Tag, document};
use leveret_api::{AuditEntry, ListPage, PageQuery};
use leveret_broker::jobs::{self, Held};
use leveret_broker::{Act, Broker};

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/audit", list)
            .summary("List who purged, deleted or moved what, or changed a user or a policy, newest first")
            .query::<PageQuery>()
            .answers::<ListPage<AuditEntry>>(),
    ]
}

async fn list(requester: Requester, Query(query): Query<PageQuery>) -> Reply {
    requester.require(Tag::Monitoring)?;
    let (limit, [mut end]) = (held::limit(&query)?, held::cursor(&query, None)?.unwrap_or([u64::MAX]));
    let mut items = Vec::new();
    loop {
        let begin = move |broker: &mut Broker| Ok(jobs::begin_audit_scan(broker, end, held::PAGE_BYTES));
        let page = requester.app.run_to_end(begin, jobs::poll_scan).await??.held;
        if page.is_empty() {
            return Ok(document(ListPage { items, next: None }));
        }
        for entry in page {
            if items.len() == limit {
                return Ok(document(ListPage { items, next: Some(held::encode(OpaqueKind::Cursor(None), [end])) }));
            }
            items.push(render(&entry));
            end = entry.stored.seq.number();
        }
    }
}

fn render(entry: &Held) -> AuditEntry {
    let Act { user, via, action, vhost, kind, name } = Act::of(&entry.stored.message).expect("the audit has only acts");
    let [user, via, action, kind, name] = [user, via.name(), action, kind, name].map(String::from);
    AuditEntry { at: held::time(entry.since), user, via, action, vhost: vhost.map(Into::into), kind, name }
}
