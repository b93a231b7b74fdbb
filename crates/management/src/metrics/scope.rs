//! How much detail a scrape asks for.

use std::collections::BTreeSet;

pub enum ScrapeScope {
    Aggregated,
    PerObject,
    Detailed { families: BTreeSet<String>, vhosts: BTreeSet<String> },
}

impl ScrapeScope {
    pub fn detailed(query: &str) -> Self {
        let values = |name: &str| {
            let pairs = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key == name);
            pairs.map(|(_, value)| value.into_owned()).collect()
        };
        Self::Detailed { families: values("family"), vhosts: values("vhost") }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Aggregated => "aggregated",
            Self::PerObject => "per-object",
            Self::Detailed { .. } => "detailed",
        }
    }

    pub fn prefix(&self) -> &'static str {
        if matches!(self, Self::Detailed { .. }) { "rabbitmq_detailed_" } else { "rabbitmq_" }
    }

    /// Whether the query names `family`.
    pub fn asks_for(&self, family: &str) -> bool {
        matches!(self, Self::Detailed { families, .. } if families.contains(family))
    }

    /// Whether the scrape has `family`, by name or by default.
    pub fn wants(&self, family: &str) -> bool {
        !matches!(self, Self::Detailed { .. }) || self.asks_for(family)
    }

    pub fn covers(&self, vhost: &str) -> bool {
        !matches!(self, Self::Detailed { vhosts, .. } if !vhosts.is_empty() && !vhosts.contains(vhost))
    }
}
