//! Lists of the messages that the broker holds, and work on many of them. The engine does one page in a turn, and
//! the loops are here.

mod filter;
mod ids;
mod list;
pub mod properties;
mod render;
mod resolve;
mod scan;

pub use filter::{Filter, parse_time};
pub use ids::{HeldId, OpaqueKind, Order, encode};
pub use list::{SortKey, cursor, fitting, limit, list, page_of, peek};
pub use render::{Encoding, content, object_kind, object_name, time};
pub use resolve::{resolve, resolve_in};
pub use scan::{BulkWork, Locator, PAGE_BYTES, Scan, by_key, check_destination, scan_page, scans_for, scans_of_size};
