//! What a request does, for the audit.

use leveret_broker::manage::access::{self, Caller};
use leveret_broker::{Act, Broker};

#[derive(Clone)]
pub struct Deed {
    action: &'static str,
    kind: &'static str,
    name: String,
    vhost: Option<String>,
}

impl Deed {
    pub fn new(action: &'static str, kind: &'static str, name: &str) -> Self {
        Self { action, kind, name: name.into(), vhost: None }
    }

    pub fn in_vhost(self, vhost: &str) -> Self {
        Self { vhost: Some(vhost.into()), ..self }
    }

    pub fn enter(&self, broker: &mut Broker, caller: &Caller) {
        let Self { action, kind, name, vhost } = self;
        access::audit(broker, Act { user: &caller.name, via: caller.via, action, vhost: vhost.as_deref(), kind, name });
    }
}
