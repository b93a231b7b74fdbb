//! Publishing on one channel, for as long as that lasts.
//!
//! lapin hands a return to whichever publish is confirmed next, which need not be its own. So a return is matched by
//! its message id, or by a number in a header where the id is not enough. A publish is answered only when it and all
//! before it are confirmed: by then its return, if it has one, has come with one of the confirms so far.

use super::buffer::{Buffer, PublishRequest};
use super::outcome::{Outcome, Returned};
use super::settings::ConfirmMode;
use crate::Message;
use crate::broker::OpenChannel;
use crate::values::header;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use lapin::message::BasicReturnMessage;
use lapin::options::BasicPublishOptions;
use lapin::protocol::basic::gen_properties;
use lapin::{BasicProperties, Channel, Confirmation};
use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::time::Duration;

const NUMBER_HEADER: &str = "x-publish";
/// How often returns are fetched when no confirm brings them.
const RETURNS_INTERVAL: Duration = Duration::from_millis(50);

/// The number of a publish, and the broker's answer to it.
type NumberedAnswer = (i64, lapin::Result<Confirmation>);

pub(super) struct PublishSession<'a> {
    buffer: &'a mut Buffer,
    channel: &'a Channel,
    frame_max: usize,
    /// The publishes that have yet to be answered, in order of number from `first_number`.
    sent: VecDeque<Sent>,
    first_number: i64,
    /// The numbers of the publishes that carry none in a header, by the hash of their message id.
    numbers: HashMap<u64, i64>,
    answers: FuturesUnordered<BoxFuture<'a, NumberedAnswer>>,
    /// Why the channel is gone, once it is.
    end: Option<lapin::Error>,
}

struct Sent {
    request: PublishRequest,
    outcome: Option<Outcome>,
    /// The reply code and text with which the message came back, if it did.
    returned: Option<(u16, String)>,
    /// Its key in `numbers`, if it is there.
    id_hash: Option<u64>,
}

fn header_frame_bytes(properties: &BasicProperties) -> usize {
    const OVERHEAD_BYTES: usize = 20;
    gen_properties(properties)(Vec::new().into()).map_or(0, |encoded| encoded.write.len() + OVERHEAD_BYTES)
}

impl<'a> PublishSession<'a> {
    pub fn new(buffer: &'a mut Buffer, link: &'a OpenChannel) -> Self {
        Self {
            buffer,
            channel: &link.channel,
            frame_max: link.connection.configuration().frame_max() as usize,
            sent: VecDeque::new(),
            first_number: 0,
            numbers: HashMap::new(),
            answers: FuturesUnordered::new(),
            end: None,
        }
    }

    /// Returns when the channel is gone, or when nothing more can come.
    pub async fn run(mut self) {
        let mode = self.buffer.settings.mode;
        let (mut is_open, mut returns) = (true, tokio::time::interval(RETURNS_INTERVAL));
        while self.end.is_none() {
            while let Some(request) = self.next_request() {
                self.send(request);
            }
            if !is_open && self.sent.is_empty() {
                return self.fetch_returns().await;
            }
            tokio::select! {
                Some(answer) = self.answers.next() => self.note(answer),
                request = self.buffer.inbox.recv(), if is_open && self.has_room() => match request {
                    Some(request) => self.buffer.unsent.push_back(request),
                    None => is_open = false,
                },
                _ = returns.tick(), if mode == ConfirmMode::None => self.fetch_returns().await,
                // A publish that was turned down at once has left nothing to wait for.
                () = std::future::ready(()), if self.answers.is_empty() && !self.sent.is_empty() => {}
            }
            while let Some(Some(answer)) = self.answers.next().now_or_never() {
                self.note(answer);
            }
            while let Some(sent) = self.sent.pop_front_if(|sent| sent.outcome.is_some()) {
                self.first_number += 1;
                self.answer(sent);
            }
        }
        self.hand_back();
    }

    fn has_room(&self) -> bool {
        self.sent.is_empty() || (self.buffer.settings.mode != ConfirmMode::Simple && self.buffer.suspects == 0)
    }

    fn next_request(&mut self) -> Option<PublishRequest> {
        let may_send = self.end.is_none() && self.has_room();
        may_send.then(|| self.buffer.unsent.pop_front().or_else(|| self.buffer.inbox.try_recv().ok()))?
    }

    fn send(&mut self, request: PublishRequest) {
        let (channel, number) = (self.channel, self.first_number + self.sent.len() as i64);
        let (mut message, mut id_hash) = (request.message.clone(), None);
        if message.is_mandatory && self.buffer.settings.mode != ConfirmMode::None {
            match self.id_hash(&message.properties).map(|hash| self.numbers.entry(hash)) {
                Some(Entry::Vacant(entry)) => id_hash = Some(*entry.insert_entry(number).key()),
                _ => message = Message::clone(&message).set_header(NUMBER_HEADER.into(), number.into()).into(),
            }
        }
        // lapin sends even headers that are too large, and the broker then closes the connection. Measuring takes time,
        // so only a message that has already been through a lost connection is measured.
        if request.losses > 0 && self.frame_max > 0 && header_frame_bytes(&message.properties) > self.frame_max {
            let cause = format!("its headers do not fit in a frame of {} bytes", self.frame_max);
            return self.sent.push_back(Sent {
                request,
                outcome: Some(Outcome::Nacked { cause }),
                returned: None,
                id_hash,
            });
        }
        let mut publishing = Box::pin(async move {
            let Message { exchange, routing_key, is_mandatory, properties, body } = &*message;
            let options = BasicPublishOptions { mandatory: *is_mandatory, immediate: false };
            let confirm =
                channel.basic_publish(exchange.clone(), routing_key.clone(), options, body, properties.clone()).await;
            (number, async { confirm?.await }.await)
        });
        self.sent.push_back(Sent { request, outcome: None, returned: None, id_hash });
        // The first poll queues the frames, which fixes their order.
        match (&mut publishing).now_or_never() {
            Some(answer) => self.note(answer),
            None => self.answers.push(publishing),
        }
    }

    /// `None` for a message that has no id, or has a number, perhaps from an earlier trip.
    fn id_hash(&self, properties: &BasicProperties) -> Option<u64> {
        let id = properties.message_id().as_ref().filter(|_| header(properties, NUMBER_HEADER).is_none())?;
        Some(self.numbers.hasher().hash_one(id.as_str()))
    }

    fn number_of(&self, returned: &BasicProperties) -> Option<i64> {
        match self.id_hash(returned) {
            Some(hash) => self.numbers.get(&hash).copied(),
            None => header(returned, NUMBER_HEADER)?.as_long_long_int(),
        }
    }

    fn note(&mut self, (number, answer): NumberedAnswer) {
        let (outcome, returned) = match answer {
            Ok(Confirmation::NotRequested) => (Outcome::Sent, None),
            Ok(Confirmation::Ack(returned)) => (Outcome::Confirmed, returned),
            Ok(Confirmation::Nack(returned)) => {
                (Outcome::Nacked { cause: "the broker sent basic.nack".into() }, returned)
            }
            // The message cannot be encoded, as when its id has a NUL.
            Err(error)
                if matches!(error.kind(), lapin::ErrorKind::SerialisationError(_))
                    && self.channel.status().connected() =>
            {
                (Outcome::Nacked { cause: error.to_string() }, None)
            }
            Err(error) => {
                // Of the errors that one close causes, only some carry its reason.
                if self.end.as_ref().is_none_or(|known| !known.is_amqp_error()) {
                    self.end = Some(error);
                }
                return;
            }
        };
        self.sent[(number - self.first_number) as usize].outcome = Some(outcome);
        if let Some(returned) = returned
            && let Some(number) = self.number_of(&returned.properties)
            && let Some(sent) =
                usize::try_from(number - self.first_number).ok().and_then(|index| self.sent.get_mut(index))
        {
            sent.returned = Some((returned.reply_code, returned.reply_text.to_string()));
        }
    }

    fn answer(&mut self, Sent { request, outcome, returned, id_hash }: Sent) {
        id_hash.and_then(|hash| self.numbers.remove(&hash));
        let outcome = match returned {
            Some((code, text)) => {
                Outcome::Returned(Returned { code, text, message: Message::clone(&request.message) }.into())
            }
            None => outcome.expect("it has been answered"),
        };
        self.buffer.suspects = self.buffer.suspects.saturating_sub(1);
        self.buffer.answer(request, outcome);
    }

    async fn fetch_returns(&mut self) {
        for returned in self.channel.wait_for_confirms().await.unwrap_or_default() {
            let BasicReturnMessage { delivery, reply_code: code, reply_text } = returned;
            let lapin::message::Delivery { exchange, routing_key, properties, data: body, .. } = delivery;
            let message = Message { exchange, routing_key, is_mandatory: true, properties, body };
            tracing::warn!("message {:?} was returned: {reply_text}", message.message_id().unwrap_or_default());
            self.buffer.announce_return(&Returned { code, text: reply_text.to_string(), message });
        }
    }

    /// Leaves what is in doubt for the next channel. That includes what was confirmed behind a gap, since its return
    /// may have been on its way.
    fn hand_back(mut self) {
        let error = self.end.take().expect("the channel is gone");
        tracing::warn!("lost the publisher's channel with {} messages in doubt: {error}", self.sent.len());
        if error.is_amqp_soft_error() {
            // A message that was alone on the channel is to blame. Without confirms, the culprit has long been
            // answered.
            if self.buffer.settings.mode != ConfirmMode::None
                && self.sent.len() == 1
                && let Some(sent) = self.sent.pop_front()
            {
                return self.answer(Sent { outcome: Some(Outcome::Nacked { cause: error.to_string() }), ..sent });
            }
            self.buffer.suspects = self.sent.len();
        }
        while let Some(Sent { mut request, .. }) = self.sent.pop_back() {
            request.losses += u32::from(!error.is_amqp_soft_error());
            // The first loss is free: a connection that died while idle is found out only by a publish.
            if request.losses <= 1 || self.buffer.settings.broker.backoff.wait_after(request.losses - 1).is_some() {
                self.buffer.unsent.push_front(request);
            } else {
                self.buffer.answer(request, Outcome::Unknown { cause: error.to_string() });
            }
        }
    }
}
