//! Reads that a checkpoint answers between its steps. One with thousands of lanes takes long, and consumers would
//! otherwise wait for it, and for each further one that the batches ahead of their read bring on.
//!
//! Such a read travels twice: in its batch, and straight to the store. Whichever is reached first is answered.

use crate::{Batch, Page, Read, Selection, Stored};
use std::collections::BTreeSet;
use std::sync::mpsc::{self, Receiver, Sender};

/// Give the second to [`crate::Store::set_early_reads`]. They serve one engine, which `send` gives the pages.
pub fn early_reads(send: impl Fn(Page) + Send + 'static) -> (EarlyPost, EarlyReads) {
    let (post, inbox) = mpsc::channel();
    (EarlyPost(post), EarlyReads { inbox, send: Box::new(send), taken: 0, answered: BTreeSet::new(), bytes_left: 0 })
}

pub struct EarlyPost(Sender<Read>);

impl EarlyPost {
    /// Call this before the batch is submitted.
    pub fn post(&self, batch: &Batch) {
        // A store that has stopped listening answers in order.
        batch.reads.iter().filter(|read| read.early.is_some()).for_each(|read| drop(self.0.send(read.clone())));
    }
}

pub struct EarlyReads {
    inbox: Receiver<Read>,
    send: Box<dyn Fn(Page) + Send>,
    /// The number of the last read that has left the inbox.
    taken: u64,
    /// Those that have had their page, and whose batch has yet to come.
    answered: BTreeSet<u64>,
    bytes_left: u64,
}

impl Default for EarlyReads {
    fn default() -> Self {
        early_reads(drop).1
    }
}

impl EarlyReads {
    /// A checkpoint begins. It reads about this much for others, so that they cannot hold it up for long.
    pub(crate) fn allow(&mut self, bytes: u64) {
        self.bytes_left = bytes;
    }

    /// Sends the pages for which the store already has the messages.
    pub(crate) fn answer(&mut self, mut read_page: impl FnMut(Read) -> Page) {
        while self.bytes_left > 0
            && let Some(read) = self.take()
        {
            let page = read_page(read);
            let Ok(messages) = &page.messages else { continue };
            self.bytes_left = self.bytes_left.saturating_sub(messages.iter().map(|it| it.message.footprint()).sum());
            if is_enough(&page.read.selection, messages) {
                self.answered.insert(self.taken);
                (self.send)(page);
            }
        }
    }

    /// For a read that has come in its batch: whether it still needs a page.
    pub(crate) fn withdraw(&mut self, read: &Read) -> bool {
        let Some(number) = read.early else { return true };
        while self.taken < number && self.take().is_some() {}
        !self.answered.remove(&number)
    }

    fn take(&mut self) -> Option<Read> {
        let read = self.inbox.try_recv().ok()?;
        self.taken = read.early.expect("no other read is posted");
        Some(read)
    }
}

/// The batches that are not yet applied only add messages at the end. So a short page will do, but not one with a hole.
fn is_enough(selection: &Selection, messages: &[Stored]) -> bool {
    match selection {
        Selection::From { .. } => !messages.is_empty(),
        Selection::Each(seqs) => messages.len() == seqs.len(),
        _ => false,
    }
}
