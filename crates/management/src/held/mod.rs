//! Lists of the messages that the broker holds, and work on many of them. The engine does one page in a turn, and
//! the loops are here.

mod bulk_work;
pub mod failure;
mod filter;
mod ids;
mod list;
pub mod properties;
mod render;
mod resolve;
mod scan;
mod text;

pub use bulk_work::{BulkWork, as_of};
pub use filter::Filter;
pub use ids::{HeldId, OpaqueKind, Order, encode};
pub use list::{SortKey, cursor, fitting, limit, list, page_of, peek, room};
pub use render::{content, object_kind, object_name, time};
pub use resolve::{resolve, resolve_in};
pub use scan::{Locator, PAGE_BYTES, Scan, by_key, check_destination, everything, scan_page, scans_for, scans_of_size};
pub use text::{Encoding, ItemText, Payload, items_reply};
