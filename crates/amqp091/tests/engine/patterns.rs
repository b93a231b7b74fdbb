//! Users, policies and parameters are part of the topology's budget, with their compiled patterns.

use crate::support::*;
use leveret_broker::definition::{ApplyTo, Permissions, PolicyDefinition, PolicyKind, UserDefinition};
use leveret_broker::manage::{access, policies, vhosts};
use leveret_broker::{Broker, BrokerConfig, Code, MemoryShares, Permission};

const PATTERNS: [&str; 6] = [
    "^$",
    r"^tenant\..*|^amq\.gen.*",
    r"^tenant\.(orders|mail)\.\w+$",
    r"^tenant\.[a-z0-9_-]{1,64}\.[\w.-]{1,128}$",
    r"[a-m].{12}[n-z]\d",
    r"^(?!amq\.)(?!订单).*x$",
];

fn user(name: &str, pattern: &str) -> UserDefinition {
    let permissions = Permissions { read: pattern.into(), ..Permissions::everything() };
    UserDefinition { name: name.into(), permissions: [("/".into(), permissions)].into(), ..Default::default() }
}

#[test]
fn user_is_charged_what_a_pattern_takes_after_many_matches() {
    let mut random = fastrand::Rng::with_seed(1);
    for pattern in PATTERNS {
        let mut sim = Sim::new();
        let before = sim.engine.charged(Use::Topology);
        let broker = &mut sim.engine.broker;
        let allocated = allocation_counter::measure(|| {
            access::put_user(broker, user("tenant", pattern)).unwrap();
            let who = access::principal(broker, "tenant", "/").unwrap();
            for _ in 0..500 {
                let name: String = (0..random.usize(..100)).map(|_| random.alphanumeric()).collect();
                drop(who.authorize(Permission::Read, who.queue(&format!("tenant.mail.{name}"))));
            }
        });
        let (allocated, charged) = (allocated.bytes_current as u64, sim.engine.charged(Use::Topology) - before);
        assert!((charged / 8..=charged).contains(&allocated), "{pattern}: {allocated} bytes were charged as {charged}");
        access::delete_user(&mut sim.engine.broker, "tenant").unwrap();
        assert_eq!(sim.engine.charged(Use::Topology), before);
    }
}

#[test]
fn each_is_refused_once_the_share_is_spent_and_can_still_be_made_smaller() {
    type Put = fn(&mut Broker, String, &str) -> Result<bool, leveret_broker::Refusal>;
    let kinds: [Put; 3] = [
        |broker, name, pattern| access::put_user(broker, user(&name, pattern)),
        |broker, name, pattern| {
            let settings = [("max-length".to_owned(), 5.into())].into_iter().collect();
            let (kind, apply_to, pattern) = (PolicyKind::User, ApplyTo::Queues, pattern.into());
            policies::put_policy(broker, "/", PolicyDefinition { name, kind, pattern, apply_to, priority: 0, settings })
        },
        |broker, name, pattern| vhosts::put_parameter(broker, &name, pattern.repeat(200).into()),
    ];
    for put in kinds {
        let memory = MemoryShares { topology: 400_000, ..config().memory };
        let mut sim = Sim::with(BrokerConfig { memory, ..config() }, 1);
        let broker = &mut sim.engine.broker;
        let refusal = (0..100).find_map(|number| put(broker, format!("n{number}"), PATTERNS[1]).err()).unwrap();
        assert!(refusal.code == Code::PreconditionFailed && refusal.reason.contains("no memory for"), "{refusal}");
        assert!(!put(broker, "n0".into(), PATTERNS[0]).unwrap());
        assert!(sim.engine.charged(Use::Topology) <= 400_000);
    }
}
