//! A socket to the broker on 127.0.0.1, and what has been read from it.

use std::io::{Error, ErrorKind, Read, Result, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Socket {
    stream: TcpStream,
    input: Vec<u8>,
    start: usize,
    end: usize,
}

impl Socket {
    pub fn dial(port: u16, tls: bool, frame_max: usize) -> Result<Self> {
        let stream = if tls { through_socat(port)? } else { plain(port)? };
        stream.set_write_timeout(Some(PATIENCE))?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Ok(Self { stream, input: vec![0; 2 * frame_max], start: 0, end: 0 })
    }

    pub fn set_patience(&self, patience: Duration) -> Result<()> {
        self.stream.set_read_timeout(Some(patience))
    }

    /// Writes all of `output`, and empties it.
    pub fn send(&mut self, output: &mut Vec<u8>) -> Result<()> {
        self.stream.write_all(output)?;
        output.clear();
        Ok(())
    }

    /// Waits for more bytes.
    pub fn receive(&mut self) -> Result<()> {
        self.input.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        match self.stream.read(&mut self.input[self.end..])? {
            0 => return Err(ErrorKind::UnexpectedEof.into()),
            read => self.end += read,
        }
        Ok(())
    }

    /// What has come, and has not been taken.
    pub fn pending(&self) -> &[u8] {
        &self.input[self.start..self.end]
    }

    /// `None` if fewer bytes are pending.
    pub fn take(&mut self, count: usize) -> Option<&[u8]> {
        let taken = self.input[self.start..self.end].get(..count)?;
        self.start += count;
        Some(taken)
    }
}

fn plain(port: u16) -> Result<TcpStream> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// A child process does the encryption, and ends when the returned socket closes.
fn through_socat(port: u16) -> Result<TcpStream> {
    let (ours, theirs) = UnixStream::pair()?;
    Command::new("socat")
        .args(["-b65536", "FD:0", &format!("OPENSSL:127.0.0.1:{port},verify=0,nodelay,min-version=TLS1.3")])
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .spawn()
        .map_err(|error| Error::other(format!("TLS needs socat: {error}")))?;
    // Reads, writes and time-outs are the same calls on both kinds of socket.
    Ok(OwnedFd::from(ours).into())
}
