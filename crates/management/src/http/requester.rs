//! A request whose user is known: what their tags and virtual hosts let them see, and their calls to the engine.

use super::app::{App, Refusable};
use super::deed::Deed;
use super::error::{Error, Result};
use super::precondition::Precondition;
use super::share::Share;
use super::work::{WORK_HEADER, Work};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use leveret_broker::manage::access::Caller;
use leveret_broker::{Broker, Identity, Principal, inspect};
use leveret_server::{Engine, Via};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

/// What the holder of the local token is called in replies and in the log.
pub(super) const OWNER: &str = "leveret-ctl";

// Boxed, so that a future is compiled for each type of result and not for each closure.
type ReadJob<T> = Box<dyn FnOnce(&Engine) -> Result<T> + Send>;
type ChangeJob<T> = Box<dyn FnOnce(&mut Engine, &Caller) -> Result<T> + Send>;

#[derive(Debug, Clone, Copy)]
pub enum Tag {
    Management,
    Policymaker,
    Monitoring,
    Administrator,
}

/// A request from a user who has logged in and may use the API.
#[derive(Clone)]
pub struct Requester {
    pub app: App,
    pub caller: Caller,
    pub tags: Vec<String>,
    /// The user, if this request had their password, and not a cookie or the token.
    pub by_password: Option<Identity>,
    /// The node that forwarded the request, if another one took it.
    pub via: Option<Via>,
    pub precondition: Precondition,
    pub work: Arc<Work>,
    /// For a reply that streams to keep.
    pub share: Share,
    method: Method,
    uri: Uri,
}

/// A request from an administrator.
pub struct Admin(pub Requester);

impl Deref for Admin {
    type Target = Requester;

    fn deref(&self) -> &Requester {
        &self.0
    }
}

impl Requester {
    pub fn name(&self) -> &str {
        if self.caller.is_owner { OWNER } else { &self.caller.name }
    }

    pub fn has(&self, tag: Tag) -> bool {
        self.tags.iter().any(|own| {
            matches!(
                (own.as_str(), tag),
                ("administrator", _)
                    | ("monitoring", Tag::Monitoring | Tag::Management)
                    | ("policymaker", Tag::Policymaker | Tag::Management)
                    | ("management", Tag::Management)
            )
        })
    }

    pub fn require(&self, tag: Tag) -> Result<()> {
        let reason = match tag {
            _ if self.has(tag) => return Ok(()),
            Tag::Management => "Not management user",
            Tag::Policymaker => "User not authorised to access object",
            Tag::Monitoring => "Not monitor user",
            Tag::Administrator => "Not administrator user",
        };
        Err(Error::not_authorised(reason))
    }

    /// Passes for `user`, and for anybody who has `tag`.
    pub fn require_self_or(&self, user: &str, tag: Tag) -> Result<()> {
        if self.name() == user || self.has(tag) {
            return Ok(());
        }
        Err(Error::not_authorised("User not authorised to access object"))
    }

    /// Passes if the virtual host exists, and the user has permissions in it or is an administrator.
    pub async fn enter(&self, vhost: &str) -> Result<()> {
        let (vhost, user, is_administrator) = (vhost.to_owned(), self.name().to_owned(), self.has(Tag::Administrator));
        self.read(move |engine| {
            inspect::vhost(&engine.broker, &vhost).ok_or_else(|| Error::missing("vhost_not_found"))?;
            if is_administrator || is_permitted(engine, &user, &vhost) {
                return Ok(());
            }
            Err(Error::not_authorised("User not authorised to access virtual host"))
        })
        .await
    }

    /// The virtual hosts that a list covers: the one in its path, or all that the user may enter.
    pub async fn scope(&self, vhost: Option<String>) -> Result<BTreeSet<String>> {
        match vhost {
            Some(vhost) => self.enter(&vhost).await.map(|()| [vhost].into()),
            None => self.vhosts(Tag::Administrator).await,
        }
    }

    /// The virtual hosts in which the user has permissions, or every one if the user has the tag `sees_all`.
    pub async fn vhosts(&self, sees_all: Tag) -> Result<BTreeSet<String>> {
        let (user, sees_all) = (self.name().to_owned(), self.has(sees_all));
        let visible = move |engine: &mut Engine| {
            let names = inspect::vhosts(&engine.broker).map(|vhost| &vhost.name);
            names.filter(|vhost| sees_all || is_permitted(engine, &user, vhost)).cloned().collect()
        };
        self.app.ask(visible).await
    }

    /// Runs a job that changes nothing and may fail.
    pub fn read<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Engine) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.read_boxed(Box::new(job))
    }

    /// As [`Self::read`], for a job that needs the user's permissions in a virtual host.
    pub fn read_in<T: Send + 'static>(
        &self,
        vhost: String,
        job: impl FnOnce(&Broker, &Principal) -> Refusable<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let caller = self.caller.clone();
        self.read(move |Engine { broker, .. }| Ok(job(broker, &caller.in_vhost(broker, &vhost)?)?))
    }

    /// Runs a job that looks something up. `None` is a 404.
    pub fn find<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Engine) -> Option<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.read(|engine| job(engine).ok_or_else(Error::not_found))
    }

    pub fn log_change(&self) {
        tracing::info!(user = ?self.name(), "{} {}", self.method, self.uri.path());
    }

    /// Runs a job that changes something, and returns once the change would survive a power cut.
    pub fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine, &Caller) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.change_boxed(Box::new(job))
    }

    /// As [`Self::change`], for a change that the audit is to have. The two commit together.
    pub fn commit<T: Send + 'static>(
        &self,
        deed: Deed,
        job: impl FnOnce(&mut Engine) -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.change(move |engine, caller| job(engine).inspect(|_| deed.enter(&mut engine.broker, caller)))
    }

    /// As [`Self::change`], for a job that needs the user's permissions in a virtual host.
    pub fn change_in<T: Send + 'static>(
        &self,
        vhost: String,
        job: impl FnOnce(&mut Broker, &Principal) -> Refusable<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        self.change(move |Engine { broker, .. }, caller| {
            let who = caller.in_vhost(broker, &vhost)?;
            Ok(job(broker, &who)?)
        })
    }

    /// As [`Self::change_in`], for a job that declares something, which the request may expect to exist or to be new.
    pub fn declare_in<T: Send + 'static>(
        &self,
        vhost: String,
        exists: impl FnOnce(&Broker, &str) -> bool + Send + 'static,
        job: impl FnOnce(&mut Broker, &Principal) -> Refusable<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let precondition = self.precondition;
        self.change(move |Engine { broker, .. }, caller| {
            let who = caller.in_vhost(broker, &vhost)?;
            precondition.check(exists(broker, &vhost))?;
            Ok(job(broker, &who)?)
        })
    }

    async fn read_boxed<T: Send + 'static>(&self, job: ReadJob<T>) -> Result<T> {
        self.app.ask(|engine| job(engine)).await?.map_err(|error| self.terse_if_missing(error))
    }

    async fn change_boxed<T: Send + 'static>(&self, job: ChangeJob<T>) -> Result<T> {
        let caller = self.caller.clone();
        let outcome = self.app.change(move |engine| job(engine, &caller)).await?;
        outcome.inspect(|_| self.log_change()).map_err(|error| self.terse_if_missing(error))
    }

    /// RabbitMQ names what is missing only for a `PUT` or a `POST`. Other methods get a bare 404.
    fn terse_if_missing(&self, error: Error) -> Error {
        let is_terse = error.status == StatusCode::NOT_FOUND && !matches!(self.method, Method::PUT | Method::POST);
        if is_terse { Error::not_found() } else { error }
    }

    pub(super) fn new(parts: &Parts, app: &App, caller: Caller, tags: Vec<String>) -> Result<Self> {
        let (method, uri, via) = (parts.method.clone(), parts.uri.clone(), parts.extensions.get().cloned());
        let work = parts.headers.get(WORK_HEADER).map(|id| app.works.join(&caller.name, id.as_bytes())).transpose()?;
        let (precondition, work) = (Precondition::of(&parts.headers), work.unwrap_or_default());
        let requester = Self {
            app: app.clone(),
            caller,
            tags,
            by_password: None,
            via,
            precondition,
            work,
            share: Share::of(parts),
            method,
            uri,
        };
        requester.require(Tag::Management).map(|()| requester)
    }
}

fn is_permitted(engine: &Engine, user: &str, vhost: &str) -> bool {
    engine.broker.users().get(user).is_some_and(|user| user.permissions.contains_key(vhost))
}
