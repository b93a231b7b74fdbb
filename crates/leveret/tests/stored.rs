//! The stored data folders are sound to this version. `tests/process/test_stored.py` starts a broker on each.

use serde_json::Value as Json;
use std::process::Command;

#[test]
fn every_stored_folder_passes_its_check() {
    for (name, is_member) in [("0.1.0-single", false), ("0.1.0-member", true), ("0.1.0-backup", false)] {
        let folder = format!("{}/../../tests/process/stored/{name}", env!("CARGO_MANIFEST_DIR"));
        let run = Command::new(env!("CARGO_BIN_EXE_leveret")).args(["check", "--json", "--data-dir", &folder]).output();
        let report: Json = serde_json::from_slice(&run.unwrap().stdout).unwrap();
        assert_eq!([&report["sound"], &report["member"]], [true, is_member], "{report}");
        // In each of two virtual hosts: 12 in queues, 1 delayed, 2 lost, and a deduplication key.
        assert_eq!(report["messages"], 32, "{report}");
    }
}
