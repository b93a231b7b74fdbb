/// What stops a client from doing as it was asked.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There is no address, or one cannot be understood. It is not quoted, since it may hold a password.
    #[error("bad broker address: {0}")]
    Address(String),
    /// A name, a routing key or an id is longer than AMQP allows.
    #[error("{0:?} is longer than 255 bytes")]
    TooLong(String),
    /// A value cannot be written as JSON.
    #[error("cannot encode the message: {0}")]
    Json(#[from] serde_json::Error),
    /// The broker did not answer within the time-out.
    #[error("the broker did not answer in time")]
    Timeout,
    /// The broker refused something, or the connection failed.
    #[error(transparent)]
    Amqp(#[from] lapin::Error),
    /// The inbox's or the outbox's database failed.
    #[cfg(feature = "exactly-once")]
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

impl Error {
    /// Whether the request is at fault, so that trying it again would not help.
    pub(crate) fn is_refusal(&self) -> bool {
        match self {
            Self::Amqp(error) => error.is_amqp_soft_error(),
            other => matches!(other, Self::TooLong(_)),
        }
    }
}
