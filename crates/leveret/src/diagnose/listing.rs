//! Going through a list of the API, one page in memory at a time.

use super::{Broker, elements, progress, screen};
use crate::remote::Result;
use leveret_server::text::harmless_json;
use serde_json::Value as Json;

const PAGE_ITEMS_MAX: u64 = 10_000;

#[derive(Clone, Default, clap::Args)]
pub struct Paging {
    /// Show at most this many [default: 100]
    #[arg(short = 'n', long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// Show every one
    #[arg(long, conflicts_with = "limit")]
    all: bool,
    /// Go on where an earlier list ended
    #[arg(long, value_name = "CURSOR", allow_hyphen_values = true)]
    after: Option<String>,
}

pub struct Pages<'a> {
    broker: &'a Broker,
    path: &'a [&'a str],
    query: Vec<(&'a str, &'a str)>,
    wanted: u64,
    pub items: Vec<Json>,
    next: Option<String>,
}

impl Paging {
    pub fn whole() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// Reads the first page.
    pub(super) fn open<'a>(
        &self,
        broker: &'a Broker,
        path: &'a [&'a str],
        query: Vec<(&'a str, &'a str)>,
    ) -> Result<Pages<'a>> {
        let wanted = if self.all { u64::MAX } else { self.limit.unwrap_or(100) };
        let mut pages = Pages { broker, path, query, wanted, items: Vec::new(), next: self.after.clone() };
        pages.read().map(|()| pages)
    }
}

impl Pages<'_> {
    fn read(&mut self) -> Result {
        let (limit, mut query) = (self.wanted.min(PAGE_ITEMS_MAX).to_string(), self.query.clone());
        query.extend([("limit", limit.as_str())].into_iter().chain(self.next.as_deref().map(|next| ("after", next))));
        let page = progress::spin(|| self.broker.get(self.path, &query))?;
        (self.items, self.next) = (elements(&page["items"]).into(), page["next"].as_str().map(Into::into));
        self.wanted = self.wanted.saturating_sub(self.items.len() as u64);
        Ok(())
    }

    /// Prints the pages as one JSON document, or else has `show` print each. `observe` sees them either way.
    pub fn print_observed(
        mut self,
        mut observe: impl FnMut(&[Json]),
        mut show: impl FnMut(&[Json]) -> Result,
    ) -> Result {
        let (is_json, mut separator) = (self.broker.is_json, "");
        if is_json {
            screen::line(r#"{"items": ["#)?;
        }
        loop {
            observe(&self.items);
            if is_json {
                for item in &self.items {
                    screen::line(format!("{}{}", std::mem::replace(&mut separator, ","), harmless_json(item)))?;
                }
            } else if !self.items.is_empty() {
                show(&self.items)?;
            }
            if self.next.is_none() || self.wanted == 0 {
                break;
            }
            self.read()?;
        }
        match self.next {
            next if is_json => screen::line(format!(r#"], "next": {}}}"#, Json::from(next))),
            Some(next) => screen::line(format!("There are more: add --after={next} for the next, or --all.")),
            None => Ok(()),
        }
    }

    pub fn print(self, if_empty: &str, show: impl FnMut(&[Json]) -> Result) -> Result {
        if self.items.is_empty() && self.next.is_none() && !self.broker.is_json {
            return screen::line(if_empty);
        }
        self.print_observed(|_| {}, show)
    }
}
