//! What the process asks of its operating system, where systems differ. The store's `disk` has the same for files.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "portable.rs")]
mod machine;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod process;

pub use machine::{host_name, limit_unsent, open_files_if_counted, report_ready, resident_bytes, total_memory_bytes};
pub use process::{Hangups, open_files, open_files_max, stop_request};
