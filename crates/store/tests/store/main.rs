//! The store's promises, checked through its public API. One binary, so that the support code is built once.

mod backup;
mod check;
mod crash;
mod damage;
mod format;
mod full_disk;
mod history;
mod indexes;
mod migration;
mod nonsense;
mod pipeline;
mod real_folder;
mod records;
mod space;
mod support;
