//! Bindings. One has no name, so a path picks it by its `properties_key`: its routing key and a hash of its arguments.

use super::exchanges::real_name;
use crate::http::{
    App, Error, JsonBody, ListItem, ListQuery, Listing, OBJECTS_PER_TURN, Operation, Path, Reply, Requester, Result,
    SortName, VhostPath, View, done, extract,
};
use crate::json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use leveret_broker::definition::{BindingDefinition, DestinationKind};
use leveret_broker::manage::topology;
use leveret_broker::{ExchangeKey, inspect};
use leveret_codec::TableBuf;
use leveret_server::Engine;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const RESERVED_IN_PATH: &AsciiSet = &RESERVED.remove(b'~');

pub fn operations() -> Vec<Operation> {
    vec![
        Operation::get("/api/bindings", list)
            .also_at(&["/api/bindings/{vhost}"])
            .summary("List bindings")
            .query::<ListQuery>(),
        Operation::get("/api/exchanges/{vhost}/{name}/bindings/source", list_from_exchange)
            .summary("List the bindings that start at an exchange")
            .query::<ListQuery>(),
        Operation::get("/api/exchanges/{vhost}/{name}/bindings/destination", list_to_exchange)
            .summary("List the bindings that end at an exchange")
            .query::<ListQuery>(),
        Operation::get("/api/queues/{vhost}/{name}/bindings", list_to_queue)
            .summary("List the bindings that end at a queue")
            .query::<ListQuery>(),
        Operation::get("/api/bindings/{vhost}/e/{source}/{kind}/{destination}", list_between)
            .summary("List the bindings from an exchange to a queue (`kind` is `q`) or to another exchange (`e`)")
            .query::<ListQuery>(),
        Operation::post("/api/bindings/{vhost}/e/{source}/{kind}/{destination}", bind)
            .summary("Bind a queue (`kind` is `q`) or an exchange (`e`)")
            .body::<NewBinding>()
            .ends_with(201, "Bound; `Location` ends in the properties key"),
        Operation::get("/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", show)
            .summary("Show a binding"),
        Operation::delete("/api/bindings/{vhost}/e/{source}/{kind}/{destination}/{properties_key}", unbind)
            .summary("Delete a binding"),
    ]
}

struct ListedBinding {
    vhost: String,
    definition: BindingDefinition,
}

impl ListItem for ListedBinding {
    fn sort_name(&self) -> SortName {
        let BindingDefinition { source, destination, routing_key, .. } = &self.definition;
        SortName { vhost: self.vhost.clone(), name: format!("{source}\0{destination}\0{routing_key}") }
    }

    fn render(&self, _: &View) -> Json {
        let binding = &self.definition;
        json!({
            "source": binding.source,
            "vhost": self.vhost,
            "destination": binding.destination,
            "destination_type": binding.destination_kind,
            "routing_key": binding.routing_key,
            "arguments": json::from_table(binding.arguments.view()),
            "properties_key": properties_key(binding),
        })
    }
}

fn properties_key(BindingDefinition { routing_key, arguments, .. }: &BindingDefinition) -> String {
    let key = utf8_percent_encode(routing_key, RESERVED).to_string().replace("%20", "+");
    if arguments.view().is_empty() {
        return if key.is_empty() { "~".into() } else { key };
    }
    let hash = Sha256::digest(arguments.view().sorted().view().as_bytes());
    format!("{key}~{}", BASE64_URL_SAFE_NO_PAD.encode(&hash[..9]))
}

/// The binding that every queue has from the default exchange.
fn implied(queue: String) -> BindingDefinition {
    BindingDefinition {
        source: String::new(),
        destination: queue.clone(),
        destination_kind: DestinationKind::Queue,
        routing_key: queue,
        arguments: TableBuf::default(),
    }
}

/// Gathers a list that may be long.
struct Gatherer<'a> {
    app: &'a App,
    listing: Listing,
    bindings: Vec<ListedBinding>,
}

impl<'a> Gatherer<'a> {
    fn new(requester: &'a Requester, listing: Listing) -> Self {
        Self { app: &requester.app, listing, bindings: Vec::new() }
    }

    async fn add(&mut self, vhost: &str, definitions: Vec<BindingDefinition>) -> Result<()> {
        self.bindings
            .extend(definitions.into_iter().map(|definition| ListedBinding { vhost: vhost.into(), definition }));
        self.listing.make_room(self.bindings.len()).await
    }

    async fn add_implied(&mut self, vhost: &str) -> Result<()> {
        let (app, name) = (self.app, vhost.to_owned());
        for keys in app.ask(move |engine| inspect::queue_keys(&engine.broker, &name)).await?.chunks(OBJECTS_PER_TURN) {
            let queues = app.load(keys, |engine, key| inspect::queue_info(&engine.broker, key)).await?;
            self.add(vhost, queues.into_iter().map(|queue| implied(queue.definition.name)).collect()).await?;
        }
        Ok(())
    }

    async fn add_from(&mut self, vhost: &str, exchange: ExchangeKey) -> Result<()> {
        let mut cursor = None;
        loop {
            let read = move |engine: &mut Engine| {
                inspect::bindings_from(&engine.broker, exchange, cursor.as_ref(), OBJECTS_PER_TURN)
            };
            let (more, next) = self.app.ask(read).await?;
            self.add(vhost, more).await?;
            cursor = next;
            if cursor.is_none() {
                return Ok(());
            }
        }
    }

    async fn reply(self) -> Reply {
        self.listing.of(self.bindings).await
    }
}

fn all_to(engine: &Engine, vhost: &str, kind: DestinationKind, name: &str) -> impl Iterator<Item = ListedBinding> {
    let is_queue = kind == DestinationKind::Queue && inspect::queue_key(&engine.broker, vhost, name).is_some();
    let all = inspect::bindings_to(&engine.broker, vhost, kind, name).chain(is_queue.then(|| implied(name.into())));
    all.map(|definition| ListedBinding { vhost: vhost.into(), definition })
}

async fn list(requester: Requester, Path(scope): Path<VhostPath>, listing: Listing) -> Reply {
    let mut all = Gatherer::new(&requester, listing);
    for vhost in requester.scope(scope.vhost).await? {
        all.add_implied(&vhost).await?;
        let name = vhost.clone();
        for exchange in requester.app.ask(move |engine| inspect::exchange_keys(&engine.broker, &name)).await? {
            all.add_from(&vhost, exchange).await?;
        }
    }
    all.reply().await
}

async fn list_from_exchange(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    listing: Listing,
) -> Reply {
    requester.enter(&vhost).await?;
    let (mut all, own_vhost, name) = (Gatherer::new(&requester, listing), vhost.clone(), real_name(name));
    if name.is_empty() {
        all.add_implied(&vhost).await?;
    } else if let Some(exchange) =
        requester.app.ask(move |engine| inspect::exchange_key(&engine.broker, &own_vhost, &name)).await?
    {
        all.add_from(&vhost, exchange).await?;
    }
    all.reply().await
}

async fn list_to_exchange(
    requester: Requester,
    Path((vhost, name)): Path<(String, String)>,
    listing: Listing,
) -> Reply {
    list_to(requester, vhost, DestinationKind::Exchange, name, listing).await
}

async fn list_to_queue(requester: Requester, Path((vhost, name)): Path<(String, String)>, listing: Listing) -> Reply {
    list_to(requester, vhost, DestinationKind::Queue, name, listing).await
}

async fn list_to(requester: Requester, vhost: String, kind: DestinationKind, name: String, listing: Listing) -> Reply {
    requester.enter(&vhost).await?;
    listing.gathered(move |engine, most| Some(all_to(engine, &vhost, kind, &name).take(most).collect())).await
}

#[derive(Deserialize)]
struct BindingPath {
    vhost: String,
    source: String,
    kind: String,
    destination: String,
    #[serde(default)]
    properties_key: String,
}

impl BindingPath {
    fn binding(&self, routing_key: String, arguments: TableBuf) -> Result<BindingDefinition> {
        let (destination_kind, destination) = match self.kind.as_str() {
            "q" => (DestinationKind::Queue, self.destination.clone()),
            "e" => (DestinationKind::Exchange, real_name(self.destination.clone())),
            _ => return Err(Error::not_found()),
        };
        let source = real_name(self.source.clone());
        Ok(BindingDefinition { source, destination, destination_kind, routing_key, arguments })
    }

    /// Finds the bindings from the source to the destination.
    async fn between(
        &self,
        requester: &Requester,
    ) -> Result<impl Fn(&Engine, usize) -> Option<Vec<ListedBinding>> + use<>> {
        requester.enter(&self.vhost).await?;
        let (vhost, wanted) = (self.vhost.clone(), self.binding(String::new(), TableBuf::default())?);
        Ok(move |engine: &Engine, most| {
            let all = all_to(engine, &vhost, wanted.destination_kind, &wanted.destination);
            Some(all.filter(|it| it.definition.source == wanted.source).take(most).collect())
        })
    }

    /// The binding that the `properties_key` names. Clients often put a bare routing key, such as `a.#`, where its
    /// encoded form belongs.
    async fn pick(&self, requester: &Requester) -> Result<BindingDefinition> {
        let (found, _turn) = requester.app.gather(self.between(requester).await?).await?;
        let bindings = || found.iter().map(|it| &it.definition);
        let exact = bindings().find(|binding| properties_key(binding) == self.properties_key);
        let bare = || bindings().find(|it| it.routing_key == self.properties_key && it.arguments.view().is_empty());
        exact.or_else(bare).cloned().ok_or_else(Error::not_found)
    }
}

async fn list_between(requester: Requester, Path(path): Path<BindingPath>, listing: Listing) -> Reply {
    listing.gathered(path.between(&requester).await?).await
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct NewBinding {
    routing_key: Option<String>,
    #[serde(deserialize_with = "extract::table")]
    #[schemars(schema_with = "extract::table_schema", extend("default" = {}))]
    arguments: TableBuf,
}

async fn bind(requester: Requester, Path(path): Path<BindingPath>, JsonBody(body): JsonBody<NewBinding>) -> Reply {
    requester.enter(&path.vhost).await?;
    let binding = path.binding(body.routing_key.unwrap_or_default(), body.arguments)?;
    let [destination, key] = [&path.destination, &properties_key(&binding)]
        .map(|part| utf8_percent_encode(part, RESERVED_IN_PATH).to_string());
    let own = binding.clone();
    let exists = move |broker: &_, vhost: &_| inspect::has_binding(broker, vhost, &own);
    requester.declare_in(path.vhost.clone(), exists, move |broker, who| topology::bind(broker, who, binding)).await?;
    Ok((StatusCode::CREATED, [(header::LOCATION, format!("{destination}/{key}"))]).into_response())
}

async fn show(requester: Requester, Path(path): Path<BindingPath>, view: View) -> Reply {
    let definition = path.pick(&requester).await?;
    Ok(view.show(ListedBinding { vhost: path.vhost, definition }.render(&view)))
}

async fn unbind(requester: Requester, Path(path): Path<BindingPath>) -> Reply {
    let binding = path.pick(&requester).await?;
    requester.change_in(path.vhost.clone(), move |broker, who| topology::unbind(broker, who, &binding)).await.map(done)
}
