//! What every request shares, and how a handler reaches the engine.

use super::bulk::{BulkGate, BulkTurn, SHORT_ITEMS_MAX};
use super::error::{Error, Result};
use super::sessions::CookieSessions;
use super::share::Shares;
use super::shovel_board::ShovelBoard;
use super::token::CtlToken;
use super::work::Works;
use crate::stats::{Attention, Concern, GROWTH_SECONDS, RateHistory};
use futures_util::future::BoxFuture;
use leveret_broker::inspect::Overview;
use leveret_broker::{Broker, Code, JobKey, Refusal};
use leveret_server::config::HttpSettings;
use leveret_server::{Engine, EngineHandle, Node};
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, ready};
use tokio::sync::oneshot;

/// How many objects are copied in one turn of the engine, for which every client waits.
pub const OBJECTS_PER_TURN: usize = 256;

pub type Refusable<T> = std::result::Result<T, Refusal>;

/// Jobs and their results cross to the engine's thread boxed. The channel and the future are then compiled once, and
/// not for each of some hundred closures.
type Boxed = Box<dyn Any + Send>;
type BoxedJob = Box<dyn FnOnce(&mut Engine) -> Boxed + Send>;

/// One engine's share of the API. Rates and sessions end with that engine.
#[derive(Clone)]
pub struct App {
    pub engine: EngineHandle,
    pub node: Arc<Node>,
    pub token: Arc<CtlToken>,
    pub locks_operator_policies: bool,
    pub trusts_private_networks: bool,
    pub bulk: BulkGate,
    pub shares: Shares,
    pub works: Works,
    pub shovels: ShovelBoard,
    history: Arc<Mutex<RateHistory>>,
    attention: Arc<Mutex<BTreeMap<String, Attention>>>,
    sessions: Arc<Mutex<CookieSessions>>,
}

impl App {
    pub fn new(engine: EngineHandle, node: Arc<Node>, token: Arc<CtlToken>, settings: &HttpSettings) -> Self {
        let sessions = Arc::new(Mutex::new(CookieSessions::new(settings.login_lifetime)));
        let &HttpSettings { locks_operator_policies, trusts_private_networks, .. } = settings;
        let (bulk, shares) = (BulkGate::new(node.memory_bytes), Shares::new(node.memory_bytes));
        let (works, shovels, history, attention) = Default::default();
        Self {
            engine,
            node,
            token,
            bulk,
            shares,
            works,
            shovels,
            locks_operator_policies,
            trusts_private_networks,
            history,
            attention,
            sessions,
        }
    }

    pub fn history(&self) -> MutexGuard<'_, RateHistory> {
        self.history.lock().expect("a panic ends the process")
    }

    /// By virtual host.
    pub fn attention(&self) -> MutexGuard<'_, BTreeMap<String, Attention>> {
        self.attention.lock().expect("a panic ends the process")
    }

    /// Whether there are enough samples to tell which queues are stuck, or which are growing.
    pub fn can_tell(&self, concern: Concern) -> bool {
        match concern {
            Concern::Stuck => !self.attention().is_empty(),
            Concern::Growing => self.history().latest_at > GROWTH_SECONDS,
        }
    }

    pub fn sessions(&self) -> MutexGuard<'_, CookieSessions> {
        self.sessions.lock().expect("a panic ends the process")
    }

    /// The error that says why the engine has stopped, or is about to.
    pub fn no_engine(&self) -> Error {
        let runs_on = self.node.cluster.get().is_some() && !*self.node.is_stopping.borrow();
        if runs_on {
            Error::no_leader("the leader has stepped down, and may have done what was asked")
        } else {
            Error::stopping()
        }
    }

    /// Runs `job` on the engine's thread, where every client waits for it: copy what is needed, and render it here.
    pub fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        unbox(self.ask_boxed(Box::new(|engine| Box::new(job(engine)))))
    }

    /// As [`Self::ask`], but returns only once what `job` did would survive a power cut.
    pub fn change<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        unbox(self.change_boxed(Box::new(|engine| Box::new(job(engine)))))
    }

    /// Copies a list out of the engine, or fails with 404. `find` is told how many items it may take. If those are not
    /// all, it runs again once there is a turn for a long list.
    pub async fn gather<T: Send + 'static>(
        &self,
        find: impl Fn(&Engine, usize) -> Option<Vec<T>> + Send + Sync + 'static,
    ) -> Result<(Vec<T>, Option<BulkTurn>)> {
        let find = Arc::new(find);
        let first = find.clone();
        let short = self.ask(move |engine| first(engine, SHORT_ITEMS_MAX + 1)).await?.ok_or_else(Error::not_found)?;
        if let Some(all) = Some(short).filter(|items| items.len() <= SHORT_ITEMS_MAX) {
            return Ok((all, None));
        }
        let turn = self.bulk.enter().await?;
        Ok((self.ask(move |engine| find(engine, usize::MAX)).await?.ok_or_else(Error::not_found)?, Some(turn)))
    }

    pub async fn overview(&self) -> Result<Overview> {
        self.engine.overview().await.ok_or_else(|| self.no_engine())
    }

    /// Begins some work and polls it to its end, and returns once its effects would survive a power cut. The engine's
    /// thread does both, so a client that goes away cannot leave the work half done.
    pub async fn run_to_end<T: Send + 'static>(
        &self,
        begin: impl FnOnce(&mut Broker) -> Refusable<JobKey> + Send + 'static,
        poll: impl Fn(&mut Broker, JobKey) -> Poll<Refusable<T>> + Send + 'static,
    ) -> Result<Refusable<T>> {
        let mut begin = Some(begin);
        self.run_when(move |broker| Poll::Ready(begin.take().expect("it is ready at once")(broker)), poll).await
    }

    /// As [`Self::run_to_end`], but `begin` may put the work off. It is then not begun once the caller has gone.
    pub async fn run_when<T: Send + 'static>(
        &self,
        begin: impl FnMut(&mut Broker) -> Poll<Refusable<JobKey>> + Send + 'static,
        poll: impl Fn(&mut Broker, JobKey) -> Poll<Refusable<T>> + Send + 'static,
    ) -> Result<Refusable<T>> {
        // What `begin` holds, such as a large body, goes as soon as it has run.
        let (mut begin, mut begun) = (Some(begin), None);
        let (waiter, _waiting) = oneshot::channel::<()>();
        let job = move |engine: &mut Engine| {
            let key = match begun {
                Some(key) => key,
                None if waiter.is_closed() => {
                    return Poll::Ready(Err(Refusal {
                        code: Code::ResourceError,
                        reason: "the client has gone".into(),
                    }));
                }
                None => {
                    let key = ready!(begin.as_mut().expect("a failure ends the job")(&mut engine.broker))?;
                    begin = None;
                    *begun.insert(key)
                }
            };
            poll(&mut engine.broker, key)
        };
        let outcome = self.engine.poll(job).await.ok_or_else(|| self.no_engine())?;
        self.change(|_| outcome).await
    }

    /// The details of those of `keys` that still exist, read in one turn.
    pub fn load<K: Copy + Send + 'static, T: Send + 'static>(
        &self,
        keys: &[K],
        load: impl Fn(&Engine, K) -> Option<T> + Send + 'static,
    ) -> impl Future<Output = Result<Vec<T>>> {
        let keys = keys.to_vec();
        self.ask(move |engine| keys.into_iter().filter_map(|key| load(engine, key)).collect())
    }

    fn ask_boxed(&self, job: BoxedJob) -> BoxFuture<'_, Result<Boxed>> {
        Box::pin(async { self.engine.call(job).await.ok_or_else(|| self.no_engine()) })
    }

    fn change_boxed(&self, job: BoxedJob) -> BoxFuture<'_, Result<Boxed>> {
        Box::pin(async { self.engine.change(job).await.ok_or_else(|| self.no_engine()) })
    }
}

async fn unbox<T: 'static>(answer: BoxFuture<'_, Result<Boxed>>) -> Result<T> {
    Ok(*answer.await?.downcast().expect("the job boxed a value of this type"))
}
