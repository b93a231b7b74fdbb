//! The readings of `linux.rs`, on any other system.

use std::io;
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

pub fn host_name() -> Option<String> {
    System::host_name()
}

pub fn total_memory_bytes() -> Option<u64> {
    let mut system = System::new();
    system.refresh_memory();
    Some(system.total_memory()).filter(|&bytes| bytes > 0)
}

pub fn resident_bytes() -> Option<u64> {
    let (mut system, own) = (System::new(), sysinfo::get_current_pid().ok()?);
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
    Some(system.process(own)?.memory())
}

pub fn open_files_if_counted() -> Option<u64> {
    None
}

/// Does nothing, since only systemd waits for this.
pub fn report_ready() -> io::Result<()> {
    Ok(())
}

/// Does nothing, since only Linux charges a process's container for its sockets.
pub fn limit_unsent(_: &std::net::TcpListener, _: u32) -> io::Result<()> {
    Ok(())
}
