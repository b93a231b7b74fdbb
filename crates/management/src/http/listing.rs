//! Lists: filtered, sorted and paged on a short row for each item, and only then rendered and sent piece by piece.

use super::extract::Query;
use super::view::View;
use super::{App, DETAILS_PER_TURN, Error, Reply, Result};
use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use fancy_regex::{Regex, RegexBuilder};
use leveret_engine::Engine;
use leveret_engine::from_pcre;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::cmp::Ordering;
use std::convert::Infallible;
use std::mem;
use std::time::{Duration, Instant};
use tokio::sync::mpsc;
use tokio::task;
use utoipa::IntoParams;

const PAGE_SIZE_DEFAULT: usize = 100;
const PAGE_SIZE_MAX: usize = 500;
const PIECE_BYTES: usize = 64 << 10;
const PATTERN_BYTES_MAX: usize = 1024;
const COMPILED_BYTES_MAX: usize = 1 << 20;
const BACKTRACKS_MAX: usize = 100_000;
/// For all the names of one list together.
const MATCHING_TIME_MAX: Duration = Duration::from_secs(2);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ListQuery {
    /// From 1. With it the reply is an object, which has the list under `items`
    page: Option<usize>,
    /// 100 by default, and at most 500
    page_size: Option<usize>,
    /// Keeps the items whose name contains this, in any letter case
    name: Option<String>,
    /// Takes `name` as a regular expression
    use_regex: Option<bool>,
    /// A field, with dots for nesting
    sort: Option<String>,
    sort_reverse: Option<bool>,
}

pub trait Item: Send + 'static {
    /// Its virtual host and its name, which give the default order.
    fn place(&self) -> (String, String);

    fn render(&self, view: &View) -> Json;

    /// A field that long lists are often sorted by, and that is known without rendering.
    fn number(&self, _field: &str) -> Option<u64> {
        None
    }

    /// Enough of what `render` gives to hold a field.
    fn render_for(&self, _field: &str, view: &View) -> Json {
        self.render(view)
    }
}

impl Item for Json {
    fn place(&self) -> (String, String) {
        let text = |key: &str| self[key].as_str().unwrap_or_default().to_owned();
        (text("vhost"), text("name"))
    }

    fn render(&self, _: &View) -> Json {
        self.clone()
    }
}

pub struct Listing {
    view: View,
    /// Its number and its size.
    page: Option<(usize, usize)>,
    filter: Option<Regex>,
    sort: Option<String>,
    is_reversed: bool,
}

struct Row<H> {
    rank: Rank,
    place: (String, String),
    handle: H,
}

#[derive(PartialEq, PartialOrd)]
enum Rank {
    Absent,
    Number(f64),
    Text(Box<str>),
}

impl FromRequestParts<App> for Listing {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Query(query): Query<ListQuery> = Query::from_request_parts(parts, app).await?;
        let page = query.page.map(|number| (number, query.page_size.unwrap_or(PAGE_SIZE_DEFAULT)));
        if let Some((number, size)) = page.filter(|&(number, size)| number == 0 || !(1..=PAGE_SIZE_MAX).contains(&size))
        {
            let reason = format!("Invalid pagination parameters: page number {number}, page size {size}");
            return Err(Error::new(StatusCode::BAD_REQUEST, "invalid_pagination_parameters", reason));
        }
        let name = query.name.filter(|name| !name.is_empty());
        let filter = name.map(|name| compile(&name, query.use_regex == Some(true))).transpose()?;
        let (view, is_reversed) = (View::from_request_parts(parts, app).await?, query.sort_reverse == Some(true));
        Ok(Self { view, page, filter, sort: query.sort, is_reversed })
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
    /// Lists things that are all at hand.
    pub async fn of<T: Item>(self, items: Vec<T>) -> Reply {
        let (mut rows, view) = (Vec::with_capacity(items.len()), self.view.without_samples());
        for item in items {
            rows.push(Row { rank: self.rank(&item, &view), place: item.place(), handle: item });
            task::coop::consume_budget().await;
        }
        let (items, mut output, reply) = self.arrange(rows).await?;
        tokio::spawn(async move {
            output.write(items).await?;
            output.finish().await
        });
        Ok(reply)
    }

    /// Lists things of the engine's, of which there may be very many. `load` yields `None` for one that is gone or
    /// is not to be seen. It runs once to place each, and again for those that are shown.
    pub async fn of_keys<K: Copy + Send + Sync + 'static, T: Item>(
        self,
        keys: Vec<K>,
        load: impl Fn(&Engine, K) -> Option<T> + Clone + Send + Sync + 'static,
    ) -> Reply {
        let (mut rows, view) = (Vec::with_capacity(keys.len()), self.view.without_samples());
        for keys in keys.chunks(DETAILS_PER_TURN) {
            let load = load.clone();
            for (key, item) in view.app.load(keys, move |engine, key| Some((key, load(engine, key)?))).await? {
                rows.push(Row { rank: self.rank(&item, &view), place: item.place(), handle: key });
            }
        }
        let (keys, mut output, reply) = self.arrange(rows).await?;
        tokio::spawn(async move {
            for keys in keys.chunks(DETAILS_PER_TURN) {
                output.write(view.app.load(keys, load.clone()).await.ok()?).await?;
            }
            output.finish().await
        });
        Ok(reply)
    }

    fn rank(&self, item: &impl Item, view: &View) -> Rank {
        let field = match self.sort.as_deref() {
            None | Some("vhost") => return Rank::Absent,
            Some("name") => return Rank::Text(item.place().1.into()),
            Some(field) => field,
        };
        if let Some(number) = item.number(field) {
            return Rank::Number(number as f64);
        }
        match field.split('.').fold(&item.render_for(field, view), |json, key| &json[key]) {
            Json::Null => Rank::Absent,
            Json::String(text) => Rank::Text(text.as_str().into()),
            other => other.as_f64().map_or_else(|| Rank::Text(other.to_string().into()), Rank::Number),
        }
    }

    /// What to show, in order; where to write it; and the reply that carries what is written.
    async fn arrange<H: Send + 'static>(self, rows: Vec<Row<H>>) -> Result<(Vec<H>, Output, Response)> {
        let (total_count, Self { view, page, filter, is_reversed, .. }) = (rows.len(), self);
        let sorting = task::spawn_blocking(move || filter_and_sort(rows, filter, is_reversed));
        let mut handles = sorting.await.map_err(|_| Error::stopping())??;
        let mut summary = None;
        if let Some((number, size)) = page {
            let (count, page_count) = (handles.len(), handles.len().div_ceil(size));
            if number > page_count.max(1) {
                let reason = format!("Page out of range, page: {number} page size: {size}, len: {count}");
                return Err(Error::new(StatusCode::BAD_REQUEST, "page_out_of_range", reason));
            }
            handles = handles.drain((number - 1) * size..).take(size).collect();
            summary = Some(json!({
                "page": number, "page_size": size, "page_count": page_count,
                "filtered_count": count, "total_count": total_count,
            }));
        }
        let (pieces, mut received) = mpsc::channel(1);
        let body = Body::from_stream(futures_util::stream::poll_fn(move |context| received.poll_recv(context)));
        let pending = if summary.is_some() { r#"{"items":["# } else { "[" }.into();
        let output = Output { view, pieces, pending, count: 0, summary };
        Ok((handles, output, ([(header::CONTENT_TYPE, "application/json")], body).into_response()))
    }
}

fn filter_and_sort<H>(mut rows: Vec<Row<H>>, filter: Option<Regex>, is_reversed: bool) -> Result<Vec<H>> {
    if let Some(filter) = filter {
        let (started, mut has_given_up) = (Instant::now(), false);
        rows.retain(|row| {
            let outcome =
                (!has_given_up && started.elapsed() < MATCHING_TIME_MAX).then(|| filter.is_match(&row.place.1));
            has_given_up = !matches!(outcome, Some(Ok(_)));
            matches!(outcome, Some(Ok(true)))
        });
        if has_given_up {
            return Err(Error::bad_request("the regular expression backtracks too much on these names"));
        }
    }
    rows.sort_by(|a, b| a.rank.partial_cmp(&b.rank).unwrap_or(Ordering::Equal).then_with(|| a.place.cmp(&b.place)));
    if is_reversed {
        rows.reverse();
    }
    Ok(rows.into_iter().map(|row| row.handle).collect())
}

/// The body of a list. Its methods yield `None` once the client has gone.
struct Output {
    view: View,
    pieces: mpsc::Sender<std::result::Result<Vec<u8>, Infallible>>,
    pending: Vec<u8>,
    count: usize,
    summary: Option<Json>,
}

impl Output {
    async fn write(&mut self, items: Vec<impl Item>) -> Option<()> {
        for item in items {
            if self.count > 0 {
                self.pending.push(b',');
            }
            self.count += 1;
            let json = self.view.trim(item.render(&self.view));
            serde_json::to_writer(&mut self.pending, &json).expect("a Vec accepts every write");
            if self.pending.len() >= PIECE_BYTES {
                self.pieces.send(Ok(mem::take(&mut self.pending))).await.ok()?;
            }
            task::coop::consume_budget().await;
        }
        Some(())
    }

    async fn finish(mut self) -> Option<()> {
        self.pending.push(b']');
        if let Some(mut summary) = self.summary {
            summary["item_count"] = self.count.into();
            self.pending.extend(summary.to_string().replacen('{', ",", 1).bytes());
        }
        self.pieces.send(Ok(self.pending)).await.ok()
    }
}
