//! Keeping the allocator and the sockets modest where memory is small.

use crate::system;
use std::io;
use std::net::TcpListener;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// With no more memory than this, the allocator and the kernel must not keep as much as they would like to.
const SMALL_MEMORY_BYTES: u64 = 1 << 30;
/// How long the allocator then keeps what is freed. It would be seconds.
const PURGE_DELAY_MS: std::ffi::c_long = 5;
/// What a socket then takes beyond what the client has room for. It would be megabytes, which a container is charged.
const UNSENT_BYTES_MAX: u32 = 128 << 10;
/// What a buffer that each client has may then take.
const CLIENT_BUFFER_BYTES: usize = 8 << 10;

static IS_SMALL: AtomicBool = AtomicBool::new(false);

/// Call this before any of the others here.
pub fn adapt_to(memory_bytes: Option<u64>) {
    if memory_bytes.is_some_and(|bytes| bytes <= SMALL_MEMORY_BYTES) {
        IS_SMALL.store(true, Relaxed);
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    }
}

pub fn tune_listener(listener: &TcpListener) -> io::Result<()> {
    if IS_SMALL.load(Relaxed) { system::limit_unsent(listener, UNSENT_BYTES_MAX) } else { Ok(()) }
}

/// The size of a buffer that each client has, which would best be `usual`.
pub fn client_buffer_bytes(usual: usize) -> usize {
    if IS_SMALL.load(Relaxed) { usual.min(CLIENT_BUFFER_BYTES) } else { usual }
}
