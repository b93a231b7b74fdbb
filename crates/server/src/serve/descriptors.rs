//! Keeping file descriptors back from sockets, since a store that cannot open a file must stop the broker.

use std::io;

/// How many descriptors must stay free.
#[derive(Clone, Copy)]
pub enum Spare {
    /// The reserve that accepting a connection must leave.
    AfterClients = 64,
    /// The reserve that connecting to another node must leave. It is smaller, so nodes connect while clients wait.
    AfterPeers = 32,
}

/// A new descriptor is always the lowest that is free. So a copy of any `socket` shows how full the table is, with
/// nothing to count, and if sockets stop short of the highest numbers then those are left for files.
#[cfg(unix)]
pub fn check(socket: &impl std::os::fd::AsFd, spare: Spare) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    let lowest_free = socket.as_fd().try_clone_to_owned()?.as_raw_fd() as u64;
    let limit = rlimit::Resource::NOFILE.get_soft()?;
    if lowest_free + spare as u64 >= limit {
        return Err(io::Error::other(format!("Too many open files: the last of {limit} are kept for the data folder")));
    }
    Ok(())
}

/// Sockets and files share no limit here.
#[cfg(not(unix))]
pub fn check<S>(_: &S, _: Spare) -> io::Result<()> {
    Ok(())
}
