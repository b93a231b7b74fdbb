//! What a node with no engine does for an AMQP client: carry its bytes to the leader, or tell it why there is none.

use crate::serve::accept::Accepted;
use crate::serve::small_memory::client_buffer_bytes;
use leveret_amqp10::Amqp10;
use leveret_amqp091::Amqp091;
use leveret_cluster::Stream;
use leveret_session::{GREETING_BYTES, Protocol};
use std::time::Duration;
use std::{future, io};
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader, copy, copy_buf, sink, split};

pub const REFUSAL_TIMEOUT: Duration = Duration::from_secs(5);
/// The buffer for each direction of each client.
const BUFFER_BYTES: usize = 32 << 10;
/// A client has two buffers here, and as much as four more in its TLS to the leader, besides a record and its text.
const BUFFERS_EACH: usize = 6;
const RECORD_BYTES: usize = 32 << 10;

/// How many clients can be carried in half of `memory_bytes`, with all their buffers full.
pub fn clients_max(memory_bytes: u64) -> usize {
    memory_bytes as usize / 2 / (BUFFERS_EACH * client_buffer_bytes(BUFFER_BYTES) + RECORD_BYTES)
}

/// Copies bytes both ways until the leader closes its end, which it does soon after the client has gone. `input` has
/// been read from the client already.
pub async fn carry(client: Accepted, input: Vec<u8>, leader: Box<dyn Stream>) {
    let ((from_client, mut to_client), (from_leader, mut to_leader)) = (split(client), split(leader));
    let up = async {
        let _ = to_leader.write_all(&input).await;
        let _ = to_leader.flush().await;
        drop(input);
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

/// Closes an open AMQP 0-9-1 connection, giving `reason`. The client's input is read to its end, or the socket would
/// be reset.
pub async fn close_open(mut client: Accepted, reason: &str) -> io::Result<()> {
    client.write_all(&Amqp091.forced_close(reason)).await?;
    client.shutdown().await?;
    copy(&mut client, &mut sink()).await.map(drop)
}

/// Closes the connection with `reason`, in whichever protocol the client speaks.
pub async fn turn_away(mut client: Accepted, reason: &str) -> io::Result<()> {
    let (mut input, mut output) = (vec![0; GREETING_BYTES], Vec::new());
    client.read_exact(&mut input).await?;
    let answer = if Amqp10.claims(&input) { leveret_amqp10::turn_away } else { leveret_amqp091::turn_away };
    loop {
        let is_over = answer(reason, &mut input, &mut output).is_break();
        client.write_all(&std::mem::take(&mut output)).await?;
        client.flush().await?;
        if is_over || client.read_buf(&mut input).await? == 0 {
            return Ok(());
        }
    }
}
