//! The queues that a message reaches. Most reach one, and that takes no allocation.

use crate::keys::QueueKey;
use std::ops::Deref;
use std::rc::Rc;
use std::slice;

#[derive(Clone, Default)]
pub(crate) enum QueueList {
    #[default]
    Empty,
    One(QueueKey),
    /// Shared with the route cache.
    Many(Rc<[QueueKey]>),
}

impl From<&[QueueKey]> for QueueList {
    #[inline]
    fn from(queues: &[QueueKey]) -> Self {
        match *queues {
            [] => Self::Empty,
            [only] => Self::One(only),
            _ => Self::Many(queues.into()),
        }
    }
}

impl Deref for QueueList {
    type Target = [QueueKey];

    #[inline]
    fn deref(&self) -> &[QueueKey] {
        match self {
            Self::Empty => &[],
            Self::One(only) => slice::from_ref(only),
            Self::Many(queues) => queues,
        }
    }
}
