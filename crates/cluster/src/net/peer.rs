//! One connection to another node, made when it is needed.

use super::handshake::{self, Hello};
use super::link::PeerLink;
use super::message::{Answer, PeerRequest, WINDOW, WINDOW_BYTES};
use super::wire;
use crate::Stream;
use crate::local::Local;
use futures_util::future::BoxFuture;
use serde::de::{DeserializeOwned, IgnoredAny};
use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::{Instant, sleep_until, timeout_at};

/// A large request is given extra time, as if the link and the disk were this slow.
const BYTES_PER_SECOND_MIN: f64 = 1e6;

type Dialling = BoxFuture<'static, io::Result<(PeerLink, Hello)>>;

/// Raft gives up on a heartbeat long before the connection counts as dead. So all that is under way is kept here, and
/// the next call goes on from there.
pub(crate) struct PeerClient {
    local: Arc<Local>,
    address: String,
    /// A connection that is being made. The lock is never taken, and only makes the client `Sync`.
    dialling: Mutex<Option<Dialling>>,
    /// The earliest time to dial again. Raft itself would try again at once.
    dial_at: Instant,
    link: Option<(PeerLink, Hello)>,
    /// The deadline and the size of each request that has yet to be answered.
    owed: VecDeque<(Instant, usize)>,
}

impl PeerClient {
    pub fn new(local: Arc<Local>, address: String) -> Self {
        Self { local, address, dialling: Mutex::new(None), dial_at: Instant::now(), link: None, owed: VecDeque::new() }
    }

    pub async fn call<T: DeserializeOwned>(&mut self, request: &PeerRequest) -> io::Result<T> {
        self.begin().await?;
        self.queue(request)?;
        self.flush().await?;
        self.answer().await
    }

    /// Returns a connection on which the peer takes a client's bytes.
    pub async fn pass(mut self, description: String) -> io::Result<Box<dyn Stream>> {
        self.call::<IgnoredAny>(&PeerRequest::Pass { description }).await?;
        Ok(self.link.expect("it has just answered").0.into_stream())
    }

    /// Takes the connection away, for sending a snapshot.
    pub(super) async fn detach(&mut self) -> io::Result<PeerLink> {
        self.begin().await?;
        self.check_level()?;
        Ok(self.link.take().expect("it has just connected").0)
    }

    /// Discards the answers that are still owed, and connects if need be.
    pub(super) async fn begin(&mut self) -> io::Result<()> {
        // An error has closed the connection, and says nothing of the next.
        while !self.owed.is_empty() && self.flush().await.is_ok() && self.receive().await.is_ok() {}
        if self.link.is_none() {
            if Instant::now() < self.dial_at {
                sleep_until(self.dial_at).await;
            }
            let (local, address, deadline) = (self.local.clone(), self.address.clone(), self.deadline(0));
            let dial = async move { within(deadline, handshake::dial(&local, &address)).await };
            let dialling = self.dialling.get_mut().expect("it is never locked");
            let dialled = dialling.get_or_insert_with(|| Box::pin(dial)).await;
            (*dialling, self.dial_at) = (None, Instant::now() + self.local.lease() / 20);
            self.link = Some(dialled?);
        }
        Ok(())
    }

    pub(super) fn unanswered(&self) -> usize {
        self.owed.len()
    }

    pub(super) fn has_room(&self) -> bool {
        self.owed.len() < WINDOW && self.owed.iter().map(|(_, bytes)| bytes).sum::<usize>() < WINDOW_BYTES
    }

    pub(super) fn queue(&mut self, request: &PeerRequest) -> io::Result<()> {
        if matches!(request, PeerRequest::Raft { .. }) {
            self.check_level()?;
        }
        let bytes = self.link.as_mut().expect("`begin` has connected").0.queue(request, &request.records());
        self.owed.push_back((self.deadline(bytes), bytes));
        Ok(())
    }

    /// A node is sent nothing of a log that it could not read, and so can never come to lead it.
    fn check_level(&mut self) -> io::Result<()> {
        let (_, hello) = self.link.as_ref().expect("`begin` has connected");
        // The next connection may reach another release.
        hello.levels.check(self.local.logged_level()).map_err(io::Error::other).inspect_err(|_| self.close())
    }

    pub(super) async fn flush(&mut self) -> io::Result<()> {
        let Some(((link, _), &(deadline, _))) = self.link.as_mut().zip(self.owed.back()) else { return Ok(()) };
        within(deadline, link.flush()).await.inspect_err(|_| self.close())
    }

    /// The next answer. With none owed, this waits for the connection to end.
    pub(super) async fn answer<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let answer = self.receive().await?;
        wire::decode::<Answer<T>>(&answer)?.map_err(io::Error::other)
    }

    async fn receive(&mut self) -> io::Result<bytes::BytesMut> {
        let (link, _) = self.link.as_mut().expect("`begin` has connected");
        let received = match self.owed.front() {
            Some(&(deadline, _)) => within(deadline, link.receive_bytes()).await,
            None => link.receive_bytes().await.and(Err(io::Error::other("it answered what was not asked"))),
        };
        self.owed.pop_front();
        received.inspect_err(|_| self.close())
    }

    fn close(&mut self) {
        (self.link, self.owed) = (None, VecDeque::new());
    }

    fn deadline(&self, bytes: usize) -> Instant {
        let transfer = Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND_MIN);
        Instant::now() + 2 * self.local.lease() + transfer
    }
}

pub(super) async fn within<T>(deadline: Instant, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let late = |_| io::Error::new(io::ErrorKind::TimedOut, "it does not answer in time");
    timeout_at(deadline, work).await.map_err(late)?
}
