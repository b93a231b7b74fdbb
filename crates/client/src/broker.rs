use crate::{Backoff, Error, Topology};
use lapin::uri::AMQPUri;
use lapin::{Channel, Connection, ConnectionProperties};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{sleep, timeout};

/// Where the broker is, how to reconnect to it, and what to declare each time.
///
/// It holds no connection. Each publisher and each consumer has its own, so that a blocked publisher holds up no
/// acknowledgement.
#[derive(Clone)]
pub struct Broker {
    addresses: Arc<[AMQPUri]>,
    name: Option<String>,
    timeout: Duration,
    pub(crate) backoff: Backoff,
    topology: Arc<Topology>,
}

/// A connection with one channel.
pub(crate) struct OpenChannel {
    pub connection: Connection,
    pub channel: Channel,
    timeout: Duration,
}

impl Broker {
    /// Takes `amqp://user:password@host:port/vhost` addresses, which each attempt tries in order. With no path, or
    /// just `/`, the virtual host is `/`. `amqps://` needs the `tls` feature.
    pub fn new(addresses: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, Error> {
        let parse = |(index, address): (usize, &str)| {
            let cause =
                |_| Error::Address(format!("number {} is not like amqp://user:password@host:port/vhost", index + 1));
            let mut uri: AMQPUri = address.parse().map_err(cause)?;
            if uri.vhost.is_empty() {
                uri.vhost = "/".into();
            }
            Ok(uri)
        };
        let addresses = addresses.into_iter().enumerate().map(|(index, address)| parse((index, address.as_ref())));
        let addresses: Arc<[_]> = addresses.collect::<Result<_, Error>>()?;
        if addresses.is_empty() {
            return Err(Error::Address("none was given".into()));
        }
        let backoff = Backoff::new(Duration::from_millis(100)).attempts(20);
        Ok(Self { addresses, name: None, timeout: Duration::from_secs(5), backoff, topology: Arc::default() })
    }

    /// What the broker's console and log call the connections.
    #[must_use]
    pub fn connection_name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// How long one address has to accept a connection. The default is five seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How to try for a connection. The default is 20 attempts from 100 ms apart, which takes about two minutes.
    ///
    /// When they run out, a publisher gives up on the messages that it has, and starts over with the next one. A
    /// consumer starts over at once.
    #[must_use]
    pub fn reconnect(self, backoff: Backoff) -> Self {
        Self { backoff, ..self }
    }

    /// What to declare on every new connection.
    #[must_use]
    pub fn topology(self, topology: Topology) -> Self {
        Self { topology: topology.into(), ..self }
    }

    /// Declares the topology now, with all the attempts that [`Broker::reconnect`] allows. Publishers and consumers
    /// do that by themselves; this is for an application that wants to fail at start.
    pub async fn declare(&self) -> Result<(), Error> {
        self.connect(false).await?.close().await;
        Ok(())
    }

    pub(crate) async fn connect(&self, has_confirms: bool) -> Result<OpenChannel, Error> {
        let mut failures = 0;
        loop {
            for (index, address) in self.addresses.iter().enumerate() {
                let error = match self.connect_to(address, has_confirms).await {
                    Err(error) if !error.is_refusal() => error,
                    outcome => return outcome,
                };
                tracing::warn!("cannot connect to {}:{}: {error}", address.authority.host, address.authority.port);
                if index + 1 == self.addresses.len() {
                    failures += 1;
                    sleep(self.backoff.wait_after(failures).ok_or(error)?).await;
                }
            }
        }
    }

    async fn connect_to(&self, address: &AMQPUri, has_confirms: bool) -> Result<OpenChannel, Error> {
        let properties = self.name.iter().fold(ConnectionProperties::default(), |properties, name| {
            properties.with_connection_name(name.as_str().into())
        });
        // Without this, lapin's own thread would go on trying after the time-out.
        let mut address = address.clone();
        address.query.connection_timeout = Some(self.timeout.as_millis().try_into().unwrap_or(u64::MAX));
        let opening = async {
            let connection = Connection::connect_uri(address, properties).await?;
            let channel = connection.create_channel().await?;
            if has_confirms {
                channel.confirm_select(Default::default()).await?;
            }
            Ok::<_, Error>(OpenChannel { channel, connection, timeout: self.timeout })
        };
        let link = timeout(self.timeout, opening).await.map_err(|_| Error::Timeout)??;
        self.topology.declare(&link.channel).await.map(|()| link)
    }
}

impl OpenChannel {
    /// Leveret answers once this connection's acknowledgements are safe. If no answer comes, those messages may be
    /// redelivered.
    pub async fn close(self) {
        let _ = timeout(self.timeout, self.connection.close(200, "OK".into())).await;
    }
}
