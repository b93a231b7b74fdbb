//! Lists: filtered, sorted and paged on a short row for each item, and only then rendered and sent piece by piece.

use super::app::{App, OBJECTS_PER_TURN};
use super::array::ArrayBody;
use super::bulk::{BulkTurn, SHORT_ITEMS_MAX};
use super::error::{Error, Result};
use super::extract::Query;
use super::reply::Reply;
use super::view::View;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::Response;
use fancy_regex::{Regex, RegexBuilder};
use leveret_broker::from_pcre;
use leveret_server::Engine;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::cmp::Ordering;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task;

const PAGE_SIZE_DEFAULT: usize = 100;
const PAGE_SIZE_MAX: usize = 500;
/// Sorting by a text looks at this many of its characters.
const SORT_CHARS_MAX: usize = 255;
const PATTERN_BYTES_MAX: usize = 1024;
const COMPILED_BYTES_MAX: usize = 1 << 20;
const BACKTRACKS_MAX: usize = 100_000;
/// How long the filter may take for all the names of one list together.
const MATCHING_TIME_MAX: Duration = Duration::from_secs(2);

#[derive(Deserialize, JsonSchema)]
pub struct ListQuery {
    /// From 1. With it the reply is an object, which has the list under `items`
    page: Option<usize>,
    /// 100 by default, and at most 500
    page_size: Option<usize>,
    /// Keeps the items whose name contains this, in any letter case
    name: Option<String>,
    /// In place of `name`: also looks at a connection's own name, a client's user, and a consumer's queue and channel
    search: Option<String>,
    /// Takes either as a regular expression
    use_regex: Option<bool>,
    /// A field, with dots for nesting
    sort: Option<String>,
    sort_reverse: Option<bool>,
}

/// What a list is sorted by unless the query says otherwise. The filter matches `name`.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SortName {
    pub vhost: String,
    pub name: String,
}

pub trait ListItem: Send + 'static {
    fn sort_name(&self) -> SortName;

    /// What else `search` looks at.
    fn other_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn render(&self, view: &View) -> Json;

    /// The value of a field that long lists are often sorted by, if it is known without rendering.
    fn number(&self, _field: &str) -> Option<u64> {
        None
    }

    /// A part of what [`Self::render`] gives, which has at least `field`.
    fn render_for(&self, _field: &str, view: &View) -> Json {
        self.render(view)
    }
}

/// An item that shares a definition with the engine, and is JSON only for a moment.
pub struct Unrendered(Box<dyn Fn() -> Json + Send>);

impl Unrendered {
    pub fn new<T: Send + 'static>(item: T, render: impl Fn(&T) -> Json + Send + 'static) -> Self {
        Self(Box::new(move || render(&item)))
    }

    pub fn json(&self) -> Json {
        (self.0)()
    }
}

impl ListItem for Unrendered {
    fn sort_name(&self) -> SortName {
        let json = self.json();
        let text = |key: &str| json[key].as_str().unwrap_or_default().to_owned();
        SortName { vhost: text("vhost"), name: text("name") }
    }

    fn render(&self, _: &View) -> Json {
        self.json()
    }
}

/// The request for a list. A handler takes it as an argument, and gives it the items.
pub struct Listing {
    view: View,
    page: Option<NumberedPage>,
    filter: Option<Regex>,
    is_search: bool,
    sort: Option<String>,
    is_reversed: bool,
    turn: Option<BulkTurn>,
}

#[derive(Clone, Copy)]
struct NumberedPage {
    /// From 1.
    number: usize,
    size: usize,
}

/// Reads the item with an index from the engine, if that item is to be listed.
type Loader = Arc<dyn Fn(&Engine, usize) -> Option<Box<dyn ListItem>> + Send + Sync>;

struct SortRow {
    rank: SortValue,
    name: SortName,
    other_names: Box<[String]>,
    /// The item's position before sorting.
    index: usize,
}

/// The value of the field that the query sorts by.
#[derive(PartialEq, PartialOrd)]
enum SortValue {
    Absent,
    Number(f64),
    Text(Box<str>),
}

impl FromRequestParts<App> for Listing {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Query(query): Query<ListQuery> = Query::from_request_parts(parts, app).await?;
        let page = query.page.map(|number| NumberedPage { number, size: query.page_size.unwrap_or(PAGE_SIZE_DEFAULT) });
        let is_invalid = |page: &NumberedPage| page.number == 0 || !(1..=PAGE_SIZE_MAX).contains(&page.size);
        if let Some(NumberedPage { number, size }) = page.filter(is_invalid) {
            let reason = format!("Invalid pagination parameters: page number {number}, page size {size}");
            return Err(Error::new(StatusCode::BAD_REQUEST, "invalid_pagination_parameters", reason));
        }
        let is_search = query.search.is_some();
        let name = query.search.or(query.name).filter(|name| !name.is_empty());
        let filter = name.map(|name| compile(&name, query.use_regex == Some(true))).transpose()?;
        let (view, is_reversed) = (View::from_request_parts(parts, app).await?, query.sort_reverse == Some(true));
        Ok(Self { view, page, filter, is_search, sort: query.sort, is_reversed, turn: None })
    }
}

fn compile(name: &str, is_regex: bool) -> Result<Regex> {
    if name.len() > PATTERN_BYTES_MAX {
        return Err(Error::bad_request(format!("the name to look for is at most {PATTERN_BYTES_MAX} bytes long")));
    }
    let invalid = |why: String| Error::bad_request(format!("invalid regular expression '{name}': {why}"));
    let source = if is_regex { from_pcre(name).map_err(invalid)? } else { fancy_regex::escape(name).into() };
    let source = format!("(?i){source}");
    let built =
        RegexBuilder::new(&source).backtrack_limit(BACKTRACKS_MAX).delegate_size_limit(COMPILED_BYTES_MAX).build();
    built.map_err(|error| invalid(error.to_string()))
}

impl Listing {
    /// For a handler that gathers the items itself, to call as they grow.
    pub async fn make_room(&mut self, count: usize) -> Result<()> {
        if count > SHORT_ITEMS_MAX && self.turn.is_none() {
            self.turn = Some(self.view.app.bulk.enter().await?);
        }
        Ok(())
    }

    /// Lists what [`App::gather`] finds.
    pub async fn gathered<T: ListItem>(
        mut self,
        find: impl Fn(&Engine, usize) -> Option<Vec<T>> + Send + Sync + 'static,
    ) -> Reply {
        let items;
        (items, self.turn) = self.view.app.gather(find).await?;
        self.of(items).await
    }

    /// Lists items that are all at hand.
    pub fn of<T: ListItem>(self, items: Vec<T>) -> impl Future<Output = Reply> {
        self.of_boxed(items.into_iter().map(|item| Box::new(item) as Box<dyn ListItem>).collect())
    }

    /// Lists objects of the engine's, of which there may be very many. `load` yields `None` for one that is gone or
    /// is not to be seen. It runs once to sort each, and again for those that are shown.
    pub fn of_keys<K: Copy + Send + Sync + 'static, T: ListItem>(
        self,
        keys: Vec<K>,
        load: impl Fn(&Engine, K) -> Option<T> + Send + Sync + 'static,
    ) -> impl Future<Output = Reply> {
        let count = keys.len();
        self.of_loaded(count, Arc::new(move |engine, index| Some(Box::new(load(engine, keys[index])?))))
    }

    async fn of_boxed(mut self, items: Vec<Box<dyn ListItem>>) -> Reply {
        self.make_room(items.len()).await?;
        let turn = self.turn.take();
        let (mut rows, mut unsorted, view) = (Vec::new(), Vec::new(), self.view.without_samples());
        for (index, item) in items.into_iter().enumerate() {
            rows.push(self.row(index, &*item, &view));
            unsorted.push(Some(item));
            task::coop::consume_budget().await;
        }
        let (shown, mut body, reply) = self.arrange(rows).await?;
        let items = Vec::from_iter(shown.into_iter().filter_map(|index| unsorted[index].take()));
        let turn = turn.filter(|_| items.len() > SHORT_ITEMS_MAX);
        tokio::spawn(async move {
            let _turn = turn;
            body.write(items).await?;
            body.finish().await
        });
        Ok(reply)
    }

    async fn of_loaded(mut self, count: usize, load: Loader) -> Reply {
        self.make_room(count).await?;
        let (mut rows, view) = (Vec::with_capacity(count), self.view.without_samples());
        for indexes in Vec::from_iter(0..count).chunks(OBJECTS_PER_TURN) {
            let load = load.clone();
            let items = view.app.load(indexes, move |engine, index| Some((index, load(engine, index)?))).await?;
            rows.extend(items.iter().map(|(index, item)| self.row(*index, &**item, &view)));
        }
        let (shown, mut body, reply) = self.arrange(rows).await?;
        tokio::spawn(async move {
            for indexes in shown.chunks(OBJECTS_PER_TURN) {
                let load = load.clone();
                body.write(view.app.load(indexes, move |engine, index| load(engine, index)).await.ok()?).await?;
            }
            body.finish().await
        });
        Ok(reply)
    }

    fn row(&self, index: usize, item: &dyn ListItem, view: &View) -> SortRow {
        let other_names = if self.is_search { item.other_names().into() } else { Box::default() };
        SortRow { rank: self.rank(item, view), name: item.sort_name(), other_names, index }
    }

    fn rank(&self, item: &dyn ListItem, view: &View) -> SortValue {
        let field = match self.sort.as_deref() {
            None | Some("vhost") => return SortValue::Absent,
            Some("name") => return SortValue::Text(item.sort_name().name.into()),
            Some(field) => field,
        };
        if let Some(number) = item.number(field) {
            return SortValue::Number(number as f64);
        }
        let start = |text: &str| SortValue::Text(text.chars().take(SORT_CHARS_MAX).collect());
        match field.split('.').fold(&item.render_for(field, view), |json, key| &json[key]) {
            Json::Null => SortValue::Absent,
            Json::String(text) => start(text),
            other => other.as_f64().map_or_else(|| start(&other.to_string()), SortValue::Number),
        }
    }

    /// Returns the indexes of the items to show, in order; the body to write them to; and the reply that streams it.
    async fn arrange(self, rows: Vec<SortRow>) -> Result<(Vec<usize>, ListBody, Response)> {
        let (total_count, Self { view, page, filter, is_reversed, turn, .. }) = (rows.len(), self);
        let wanted = page.map_or(usize::MAX, |page| page.number.saturating_mul(page.size));
        let sorting = task::spawn_blocking(move || {
            let _turn = turn;
            filtered(rows, filter).map(|rows| (rows.len(), first_in_order(rows, wanted, is_reversed)))
        });
        let (count, mut indexes) = sorting.await.map_err(|_| Error::stopping())??;
        let mut summary = None;
        if let Some(NumberedPage { number, size }) = page {
            let page_count = count.div_ceil(size);
            if number > page_count.max(1) {
                let reason = format!("Page out of range, page: {number} page size: {size}, len: {count}");
                return Err(Error::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
            }
            indexes = indexes.split_off((number - 1) * size);
            summary = Some(json!({
                "page": number, "page_size": size, "page_count": page_count,
                "filtered_count": count, "total_count": total_count,
            }));
        }
        let (array, reply) = ArrayBody::begin(view.share.clone(), summary.as_ref().map(|_| "items"));
        Ok((indexes, ListBody { view, array, summary }, reply))
    }
}

fn filtered(mut rows: Vec<SortRow>, filter: Option<Regex>) -> Result<Vec<SortRow>> {
    if let Some(filter) = filter {
        let (started, mut has_given_up) = (Instant::now(), false);
        let mut is_match = |name: &String| {
            let outcome = (!has_given_up && started.elapsed() < MATCHING_TIME_MAX).then(|| filter.is_match(name));
            has_given_up = !matches!(outcome, Some(Ok(_)));
            matches!(outcome, Some(Ok(true)))
        };
        rows.retain(|row| is_match(&row.name.name) || row.other_names.iter().any(&mut is_match));
        if has_given_up {
            return Err(Error::bad_request("the regular expression backtracks too much on these names"));
        }
    }
    Ok(rows)
}

/// The indexes of the first `count` rows. The others are never sorted.
fn first_in_order(mut rows: Vec<SortRow>, count: usize, is_reversed: bool) -> Vec<usize> {
    let compare = |a: &SortRow, b: &SortRow| {
        let by_rank = a.rank.partial_cmp(&b.rank).unwrap_or(Ordering::Equal);
        let order = by_rank.then_with(|| (&a.name, a.index).cmp(&(&b.name, b.index)));
        if is_reversed { order.reverse() } else { order }
    };
    if count < rows.len() {
        rows.select_nth_unstable_by(count, compare);
        rows.truncate(count);
    }
    rows.sort_unstable_by(compare);
    rows.iter().map(|row| row.index).collect()
}

/// The body of a list. Its methods yield `None` once the client has gone.
struct ListBody {
    view: View,
    array: ArrayBody,
    /// The fields beside `items`, if the list is paged.
    summary: Option<Json>,
}

impl ListBody {
    async fn write(&mut self, items: Vec<Box<dyn ListItem>>) -> Option<()> {
        for item in items {
            self.array.push(self.view.trim(item.render(&self.view))).await?;
        }
        Some(())
    }

    async fn finish(mut self) -> Option<()> {
        self.summary.iter_mut().for_each(|summary| summary["item_count"] = self.array.count().into());
        self.array.finish(self.summary).await
    }
}
