//! The queues alone, with no catalog, route, session or store.

use crate::batch::builder::BatchBuilder;
use crate::batch::open::OpenBatch;
use crate::conditions::{Conditions, Now};
use crate::config::BrokerConfig;
use crate::definition::QueueKind;
use crate::keys::{ClientKey, Destination, ExchangeKey, QueueKey, Subscription, VhostKey};
use crate::message::new::NewMessage;
use crate::names::ObjectName;
use crate::queues::body::{Body, Role};
use crate::queues::common::{Common, QueueMut};
use crate::queues::delivery::{Recipient, Run, Sink};
use crate::queues::entry::Lease;
use crate::queues::key_memory::Keys;
use crate::queues::subscribers::Terms;
use crate::queues::table::{Queues, QueuesMut};
use crate::queues::work::line::Fate;
use crate::queues::work::serve::Step;
use crate::queues::work::state::Work;
use crate::settings::queue::QueueSettings;
use crate::settings::schema::MAX_LENGTH;
use leveret_codec::{Message, MessageParts, TableBuf, Value};
use leveret_store::{DefinitionId, DropReason, QueueId, QueueSummary, Record};

struct Bench {
    table: Queues,
    batch: OpenBatch,
    conditions: Conditions,
    key: QueueKey,
}

/// A session that takes all that it is offered, or has no room at all.
#[derive(Default)]
struct Takers {
    is_full: bool,
    parked: Vec<Subscription>,
    /// For each run, its subscriber's tag and the first byte of each body.
    runs: Vec<(String, Vec<u8>)>,
    leases: Vec<Lease>,
}

impl Sink for Takers {
    fn room(&self, _: &Recipient) -> u32 {
        if self.is_full { 0 } else { u32::MAX }
    }

    fn park(&mut self, to: &Recipient) {
        self.parked.push(to.subscription);
    }

    fn take(&mut self, to: &Recipient, run: &mut Run) {
        let mut bodies = Vec::new();
        while let Some(lease) = run.next(|delivery| bodies.push(delivery.message.parts().body[0])) {
            self.leases.push(lease);
        }
        self.runs.push((to.terms.tag.to_string(), bodies));
    }
}

impl Bench {
    fn new(body: Body) -> Self {
        let batch = OpenBatch::new(BatchBuilder::new(1, DefinitionId(1)), &BrokerConfig::default());
        let conditions = Conditions { now: Now { wall_us: 1_000_000, monotonic_us: 0 }, ..Conditions::default() };
        let mut bench = Self { table: Queues::default(), batch, conditions, key: QueueKey::default() };
        let id = QueueId::new(DefinitionId(0), true);
        let common = Common::new(id, VhostKey::default(), ObjectName::queue("q"), &QueueSummary::default());
        bench.key = bench.queues().install(common, body);
        bench
    }

    fn with_work(arguments: &[(&str, Value)]) -> Self {
        let settings = QueueSettings::new(QueueKind::Classic, TableBuf::from_iter(arguments.iter().copied()).view());
        Self::new(Body::Work(Work::new(settings.into(), &QueueSummary::default()).into()))
    }

    fn queues(&mut self) -> QueuesMut<'_> {
        QueuesMut::new(&mut self.table, &mut self.batch, &self.conditions)
    }

    fn change<B: Role, T>(&mut self, change: impl FnOnce(&mut QueueMut<B>) -> T) -> T {
        let key = self.key;
        change(&mut self.queues().open(key))
    }

    fn enqueue(&mut self, bodies: impl IntoIterator<Item = u8>) {
        for body in bodies {
            let new =
                NewMessage::of(Message::new(MessageParts { properties: &[0, 0], body: &[body], ..Default::default() }));
            self.change::<Work, _>(|queue| queue.enqueue(&new, false, |cache| cache.admit(new.message.clone())));
        }
    }

    fn subscribe(&mut self, tag: &str, credit: Option<u32>) -> Subscription {
        let (tag, arguments) = (tag.into(), TableBuf::default());
        let terms = Terms { tag, is_auto_ack: false, is_exclusive: false, priority: 0, timeout_us: None, arguments };
        self.change::<Work, _>(|queue| queue.subscribe(ClientKey::default(), terms, credit))
    }

    /// Returns the fates of the messages that the queue gave up on.
    fn serve(&mut self, sink: &mut Takers) -> Vec<Fate> {
        let mut fates = Vec::new();
        loop {
            match self.change::<Work, _>(|queue| queue.step(sink, 100)) {
                Step::Idle | Step::Postponed => return fates,
                Step::Delivered { .. } => {}
                Step::Dropped(departure) => fates.push(departure.fate),
            }
        }
    }

    /// The first number and the span of each removal in the open batch.
    fn removals(&mut self) -> Vec<(u64, u64)> {
        let removal =
            |record| if let Record::Remove { first, span, .. } = record { Some((first.number(), span)) } else { None };
        self.batch.records.seal().unwrap().records.into_iter().filter_map(removal).collect()
    }
}

fn runs(expected: &[(&str, &[u8])]) -> Vec<(String, Vec<u8>)> {
    expected.iter().map(|&(tag, bodies)| (tag.into(), bodies.into())).collect()
}

#[test]
fn a_lone_subscriber_gets_one_run_as_long_as_its_credit() {
    let (mut bench, mut sink) = (Bench::with_work(&[]), Takers::default());
    let only = bench.subscribe("only", Some(3));
    bench.enqueue(1..=5);
    bench.serve(&mut sink);
    bench.change::<Work, _>(|queue| queue.grant(only.subscriber, 1));
    bench.serve(&mut sink);
    assert_eq!(sink.runs, runs(&[("only", &[1, 2, 3]), ("only", &[4])]));
}

#[test]
fn subscribers_take_turns_until_only_one_has_credit() {
    let (mut bench, mut sink) = (Bench::with_work(&[]), Takers::default());
    bench.subscribe("a", Some(1));
    bench.subscribe("b", None);
    bench.enqueue(1..=5);
    bench.serve(&mut sink);
    assert_eq!(sink.runs, runs(&[("a", &[1]), ("b", &[2]), ("b", &[3, 4, 5])]));
}

#[test]
fn a_subscriber_with_no_room_is_parked_once_and_waits_to_be_resumed() {
    let (mut bench, mut sink) = (Bench::with_work(&[]), Takers { is_full: true, ..Takers::default() });
    let slow = bench.subscribe("slow", None);
    bench.enqueue([1]);
    bench.serve(&mut sink);
    sink.is_full = false;
    bench.serve(&mut sink);
    assert_eq!((&sink.parked, &sink.runs), (&vec![slow], &runs(&[])));
    bench.change::<Work, _>(|queue| queue.resume(slow.subscriber));
    bench.serve(&mut sink);
    assert_eq!(sink.runs, runs(&[("slow", &[1])]));
}

#[test]
fn acknowledgements_leave_as_ranges_and_free_the_cache() {
    let (mut bench, mut sink) = (Bench::with_work(&[]), Takers::default());
    bench.subscribe("only", None);
    bench.enqueue(0..6);
    bench.serve(&mut sink);
    let held = sink.leases.remove(2);
    let mut rest = sink.leases.into_iter().peekable();
    assert_eq!(bench.change::<Work, _>(|queue| queue.acknowledge(rest.next().unwrap(), &mut rest)), 5);
    assert_eq!(bench.removals(), [(0, 2), (3, 3)]);
    assert_eq!(bench.batch.cache.bytes(), held.entry.message().unwrap().footprint());
    assert_eq!(bench.table[bench.key].common.books().held(), 1);
}

#[test]
fn a_full_queue_gives_up_its_oldest_only_after_subscribers_have_had_their_chance() {
    let (mut bench, mut sink) = (Bench::with_work(&[(MAX_LENGTH, Value::I32(2))]), Takers::default());
    bench.subscribe("only", Some(1));
    bench.enqueue(1..=5);
    assert_eq!(bench.serve(&mut sink), [Fate::Discard(DropReason::MaxLength); 2]);
    assert_eq!(sink.runs, runs(&[("only", &[1])]));
}

#[test]
fn a_memory_of_keys_drops_its_oldest_without_reading_and_growing_brings_none_back() {
    let owner = Destination::Exchange(ExchangeKey::default());
    let mut bench = Bench::new(Body::Keys(Keys::new(owner, 2, &QueueSummary::default())));
    (0..5).for_each(|key| assert_eq!(bench.change::<Keys, _>(|keys| keys.remember([key; 16], None)), 0));
    bench.change::<Keys, _>(|keys| keys.resize(100));
    assert_eq!(bench.table[bench.key].oldest_remembered(), 3);
    assert_eq!((bench.removals(), bench.batch.reads.asked()), (vec![(0, 3)], 0));
}
