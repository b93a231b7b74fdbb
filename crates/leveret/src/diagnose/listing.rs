//! Going through a list of the API, one page in memory at a time.

use super::progress;
use super::vhost::RemoteVhost;
use crate::failure::Result;
use leveret_api::{ListPage, PageQuery};
use leveret_server::text::harmless_json;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};
use std::mem;

#[derive(Clone, Default, clap::Args)]
pub struct PageOptions {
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

/// A list that is being read.
pub struct Pages<'a, T> {
    vhost: &'a RemoteVhost,
    path: &'a [&'a str],
    /// The parameters that choose the items.
    filter: Json,
    truncate: Option<usize>,
    /// How many more items are to be shown.
    wanted: u64,
    pub latest: ListPage<T>,
    /// More members for the JSON document.
    pub beside: Map<String, Json>,
}

impl PageOptions {
    pub fn whole() -> Self {
        Self { all: true, ..Self::default() }
    }

    /// Reads the first page. `truncate` shortens payloads to that many bytes.
    pub fn open<'a, T: Serialize + DeserializeOwned>(
        &self,
        vhost: &'a RemoteVhost,
        path: &'a [&'a str],
        filter: &impl Serialize,
        truncate: Option<usize>,
    ) -> Result<Pages<'a, T>> {
        let wanted = if self.all { u64::MAX } else { self.limit.unwrap_or(PageQuery::LIMIT_DEFAULT as u64) };
        let latest = ListPage { items: Vec::new(), next: self.after.clone() };
        let mut pages = Pages { vhost, path, filter: json!(filter), truncate, wanted, latest, beside: Map::new() };
        pages.read()?;
        // A filter may find nothing on a page.
        while pages.latest.items.is_empty() && pages.latest.next.is_some() {
            pages.read()?;
        }
        Ok(pages)
    }
}

impl<T: Serialize + DeserializeOwned> Pages<'_, T> {
    fn read(&mut self) -> Result {
        let limit = Some(self.wanted.min(PageQuery::LIMIT_MAX as u64) as usize);
        let page = PageQuery { limit, after: self.latest.next.take(), truncate: self.truncate };
        self.latest = progress::spin(|| self.vhost.get(self.path, |request| request.query(&self.filter).query(&page)))?;
        self.wanted = self.wanted.saturating_sub(self.latest.items.len() as u64);
        Ok(())
    }

    /// Prints the pages as one JSON document, or else has `show` print each. `observe` sees them either way.
    pub fn print_observed(mut self, observe: &mut dyn FnMut(&[T]), show: &dyn Fn(&[T]) -> Result) -> Result {
        let (out, mut separator) = (self.vhost.out, "");
        if out.is_json() {
            out.line(r#"{"items": ["#)?;
        }
        loop {
            let items = &self.latest.items;
            observe(items);
            if out.is_json() {
                for item in items {
                    out.line(format!("{}{}", mem::replace(&mut separator, ","), harmless_json(&json!(item))))?;
                }
            } else if !items.is_empty() {
                show(items)?;
            }
            if self.latest.next.is_none() || self.wanted == 0 {
                break;
            }
            self.read()?;
        }
        match self.latest.next {
            next if out.is_json() => {
                let beside = self.beside.iter().map(|(name, value)| format!(r#", "{name}": {}"#, harmless_json(value)));
                out.line(format!(r#"], "next": {}{}}}"#, Json::from(next), String::from_iter(beside)))
            }
            Some(next) => out.line(format!("There are more: add --after={next} for the next, or --all.")),
            None => Ok(()),
        }
    }

    pub fn print(self, if_empty: &str, show: &dyn Fn(&[T]) -> Result) -> Result {
        if self.latest.items.is_empty() && self.latest.next.is_none() && !self.vhost.out.is_json() {
            return self.vhost.out.line(if_empty);
        }
        self.print_observed(&mut |_| {}, show)
    }
}
