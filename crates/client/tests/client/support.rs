use leveret_client::lapin::message::Delivery as Raw;
use leveret_client::lapin::options::BasicGetOptions;
use leveret_client::lapin::{Channel, Connection};
use leveret_client::{Backoff, Broker, Consumer, Delivery, Error, Failure, Message, Publisher, Topology};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;

pub const MILLISECOND: Duration = Duration::from_millis(1);

pub fn quickly(attempts: u32) -> Backoff {
    Backoff::new(5 * MILLISECOND).longest(50 * MILLISECOND).attempts(attempts)
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Fails the test, where it would otherwise hang.
pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub struct Server {
    process: Option<Child>,
    pub folder: TempDir,
    pub port: u16,
}

impl Server {
    pub fn stopped() -> Self {
        Self { process: None, folder: TempDir::new().unwrap(), port: free_port() }
    }

    pub async fn started() -> Self {
        let mut server = Self::stopped();
        server.start().await;
        server
    }

    pub async fn start(&mut self) {
        let beside = || std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("leveret");
        let mut command = Command::new(std::env::var_os("LEVERET").map_or_else(beside, PathBuf::from));
        command.args(["serve", "--http-listen", "127.0.0.1:0", "--amqp-listen", &format!("127.0.0.1:{}", self.port)]);
        command.arg("--data-dir").arg(self.folder.path().join("data")).stdout(Stdio::null()).stderr(Stdio::null());
        self.process = Some(command.spawn().expect("build the broker first, or name it in LEVERET"));
        soon(async {
            while TcpStream::connect(("127.0.0.1", self.port)).is_err() {
                tokio::time::sleep(5 * MILLISECOND).await;
            }
        })
        .await;
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().unwrap();
            process.wait().unwrap();
        }
    }

    pub fn address(&self) -> String {
        format!("amqp://127.0.0.1:{}", self.port)
    }

    pub fn broker(&self, topology: Topology) -> Broker {
        Broker::new([self.address()]).unwrap().reconnect(quickly(u32::MAX)).topology(topology)
    }

    pub async fn channel(&self) -> Channel {
        Connection::connect(&self.address(), Default::default()).await.unwrap().create_channel().await.unwrap()
    }

    /// Takes all that is ready in a queue.
    pub async fn drain(&self, queue: &str) -> Vec<Raw> {
        let (channel, mut messages) = (self.channel().await, Vec::new());
        while let Some(got) = channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await.unwrap() {
            messages.push(got.delivery);
        }
        messages
    }

    /// Takes at least one message, waiting for it.
    pub async fn next_in(&self, queue: &str) -> Vec<Raw> {
        soon(async {
            loop {
                match self.drain(queue).await {
                    messages if messages.is_empty() => tokio::time::sleep(10 * MILLISECOND).await,
                    messages => return messages,
                }
            }
        })
        .await
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
    }
}

pub fn to(queue: &str, number: u32) -> Message {
    Message::json("", queue, &number).unwrap()
}

pub fn numbers(messages: &[Raw]) -> Vec<u32> {
    messages.iter().map(|message| serde_json::from_slice(&message.data).unwrap()).collect()
}

pub async fn fill(broker: &Broker, messages: impl IntoIterator<Item = Message>) {
    let publisher = Publisher::builder(broker).start();
    for message in messages {
        assert!(soon(publisher.publish(message)).await.is_confirmed());
    }
}

/// A consumer whose handler first reports each delivery.
pub struct Running {
    seen: mpsc::UnboundedReceiver<Delivery>,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<(), Error>>,
}

impl Running {
    pub fn start<F>(consumer: Consumer, handler: impl Fn(Delivery) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let ((report, seen), (stop, stopped)) = (mpsc::unbounded_channel(), oneshot::channel());
        let reporting = move |delivery: Delivery| {
            report.send(delivery.clone()).unwrap();
            handler(delivery)
        };
        Self { seen, stop, task: tokio::spawn(consumer.run(reporting, async { stopped.await.unwrap_or_default() })) }
    }

    pub async fn see(&mut self, count: usize) -> Vec<Delivery> {
        let mut seen = Vec::new();
        while seen.len() < count {
            seen.push(soon(self.seen.recv()).await.expect("the consumer has ended"));
        }
        seen
    }

    /// Returns how many more deliveries the handler had.
    pub async fn stop(self) -> usize {
        self.stop.send(()).unwrap();
        soon(self.task).await.unwrap().unwrap();
        self.seen.len()
    }
}
