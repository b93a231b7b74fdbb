//! Counts of what has happened since the broker started. Another thread works out rates from them.

use std::iter::Sum;
use std::ops::AddAssign;

macro_rules! counters {
    ($(#[$doc:meta])* $name:ident { $($field:ident),* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name {
            $(pub $field: u64,)*
        }

        impl $name {
            /// Each count under the name that RabbitMQ's management API gives it.
            pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
                [$((stringify!($field), self.$field)),*].into_iter()
            }
        }

        impl AddAssign for $name {
            #[inline(always)]
            fn add_assign(&mut self, other: Self) {
                $(self.$field += other.$field;)*
            }
        }
    };
}

counters! {
    /// Of a client, a queue or a virtual host. A queue has no confirms and nothing unroutable.
    Traffic {
        publish, confirm, return_unroutable, drop_unroutable,
        deliver, deliver_no_ack, get, get_no_ack, get_empty, redeliver, ack
    }
}

counters! {
    /// Of an exchange: messages published to it, their copies that were routed to queues, and those that had no route.
    /// A message is forwarded if it came in any other way: by a binding, to an alternate, or as a dead letter.
    ExchangeTraffic { publish_in, publish_out, unroutable, forward_in, forward_out }
}

counters! {
    /// Of a connection or a virtual host, in bytes.
    Octets { recv_oct, send_oct }
}

counters! {
    /// Of the whole broker.
    Churn {
        connection_created, connection_closed, channel_created, channel_closed,
        queue_declared, queue_created, queue_deleted
    }
}

/// Clients that are counted together. Sessions have one for each protocol, and what no client does counts in the first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Group(pub usize);

/// What the clients of a group have done.
#[derive(Debug, Clone, Copy, Default)]
pub struct Tally {
    pub traffic: Traffic,
    pub intake: Intake,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, Self { traffic, intake }: Self) {
        self.traffic += traffic;
        self.intake.by_size.iter_mut().zip(intake.by_size).for_each(|(sum, count)| *sum += count);
        self.intake.body_bytes += intake.body_bytes;
        self.intake.to_confirm += intake.to_confirm;
        self.intake.routed += intake.routed;
    }
}

/// What publishers have sent.
#[derive(Debug, Clone, Copy, Default)]
pub struct Intake {
    /// By the first of [`Self::SIZES`] that the body fits in. The last count is of larger ones.
    pub by_size: [u64; Self::SIZES.len() + 1],
    pub body_bytes: u64,
    /// Publishes whose clients asked for confirms.
    pub to_confirm: u64,
    /// One for each queue that a message was routed to.
    pub routed: u64,
}

impl Intake {
    pub const SIZES: [u64; 8] = [100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 50_000_000, 100_000_000];

    #[inline]
    pub(crate) fn count(&mut self, body_bytes: u64, queues: usize, is_to_confirm: bool) {
        self.by_size[Self::SIZES.iter().take_while(|&&size| size < body_bytes).count()] += 1;
        self.body_bytes += body_bytes;
        self.to_confirm += u64::from(is_to_confirm);
        self.routed += queues as u64;
    }
}

impl Sum for Traffic {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

impl Traffic {
    pub fn deliver_get(&self) -> u64 {
        self.deliver + self.deliver_no_ack + self.get + self.get_no_ack
    }
}
