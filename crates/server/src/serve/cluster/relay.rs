//! What a node with no engine does for an AMQP client: carry its bytes to the leader, or tell it why there is none.

use crate::serve::accept::Accepted;
use crate::serve::small_memory::client_buffer_bytes;
use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::{self, Kind, PROTOCOL_HEADER, Split};
use leveret_amqp091::wire::method::{Arguments, ConnectionStart, ConnectionTune, Long};
use leveret_cluster::Stream;
use leveret_codec::{TableBuf, Value};
use std::time::Duration;
use std::{future, io};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy_buf, split};

pub const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// The buffer for each direction of each client.
const BUFFER_BYTES: usize = 32 << 10;
const FRAME_MAX: u32 = 128 << 10;
/// A client has two buffers here, and as much as four more in its TLS to the leader, besides a record and its text.
const BUFFERS_EACH: usize = 6;
const RECORD_BYTES: usize = 32 << 10;

/// How many clients can be carried in half of `memory_bytes`, with all their buffers full.
pub fn clients_max(memory_bytes: u64) -> usize {
    memory_bytes as usize / 2 / (BUFFERS_EACH * client_buffer_bytes(BUFFER_BYTES) + RECORD_BYTES)
}

/// Copies bytes both ways until the leader closes its end, which it does soon after the client has gone.
pub async fn carry(client: Accepted, leader: Box<dyn Stream>) {
    let ((from_client, mut to_client), (from_leader, mut to_leader)) = (split(client), split(leader));
    let up = async {
        let _ = copy_buf(&mut BufReader::with_capacity(client_buffer_bytes(BUFFER_BYTES), from_client), &mut to_leader)
            .await;
        let _ = to_leader.shutdown().await;
        future::pending().await
    };
    let down = async {
        let _ = copy_buf(&mut BufReader::with_capacity(client_buffer_bytes(BUFFER_BYTES), from_leader), &mut to_client)
            .await;
        let _ = to_client.shutdown().await;
    };
    tokio::select! {
        () = up => {}
        () = down => {}
    }
}

/// Closes the connection with `reason`, but only once the handshake has come to `connection.open`. Clients take an
/// earlier close for a wrong password, and Spring then gives up.
pub async fn turn_away(mut client: Accepted, reason: &str) -> io::Result<()> {
    let (mut input, mut output) = (Vec::new(), Vec::new());
    client.read_exact(&mut [0; PROTOCOL_HEADER.len()]).await?;
    let properties = [("product", leveret_amqp091::PRODUCT), ("version", leveret_amqp091::COMPATIBLE_VERSION)];
    let properties = TableBuf::from_iter(properties.map(|(name, text)| (name, Value::text(text))));
    let (mechanisms, locales) = (Long(b"PLAIN AMQPLAIN ANONYMOUS EXTERNAL"), Long(b"en_US"));
    ConnectionStart { major: 0, minor: 9, server_properties: properties.view(), mechanisms, locales }
        .write(0, &mut output);
    loop {
        while let Split::Whole(frame) = frame::split(&input, FRAME_MAX as usize).map_err(io::Error::other)? {
            match (frame.kind == Kind::Method).then(|| Method::parse(frame.payload)) {
                Some(Ok(Method::ConnectionStartOk(_))) => {
                    ConnectionTune { channel_max: 2047, frame_max: FRAME_MAX, heartbeat: 60 }.write(0, &mut output);
                }
                Some(Ok(Method::ConnectionOpen(_))) => output.extend(leveret_amqp091::forced_close(reason)),
                Some(Ok(Method::ConnectionCloseOk(_))) => return Ok(()),
                _ => {}
            }
            input.drain(..frame.payload.len() + frame::OVERHEAD_BYTES);
        }
        client.write_all(&std::mem::take(&mut output)).await?;
        client.flush().await?;
        if client.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
    }
}
