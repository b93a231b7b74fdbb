//! The encoding of messages: MessagePack, with every field and variant under its name.
//!
//! A node skips a field that it does not know, so a release may add one, as an `Option` or with a default. A new
//! variant, or a field that must not be skipped, needs a new feature level. No name may change.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, Write};

pub(super) fn write(buffer: &mut impl Write, message: &impl Serialize) {
    rmp_serde::encode::write_named(buffer, message).expect("a buffer accepts every write");
}

pub(super) fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    write(&mut bytes, message);
    bytes
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    rmp_serde::from_slice(bytes).map_err(io::Error::other)
}

/// If one of these fails, nodes of the last release can no longer talk to this one.
#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::handshake::Hello;
    use crate::net::message::{Answer, NodeReport, PeerRequest};
    use crate::types::Types;
    use openraft::raft::{SnapshotResponse, StreamAppendResult, TransferLeaderResponse, VoteResponse};
    use serde_json::{Value as Json, json};

    /// JSON has the same names as the wire, and is easier to read.
    fn keeps_its_names<T: Serialize + DeserializeOwned>(pinned: Json) {
        let message: T = serde_json::from_str(&pinned.to_string()).unwrap();
        assert_eq!(serde_json::to_value(decode::<T>(&encode(&message)).unwrap()).unwrap(), pinned);
    }

    fn vote() -> Json {
        json!({"leader_id": {"term": 2, "node_id": 7}, "committed": true})
    }

    fn log_id() -> Json {
        json!({"leader_id": {"term": 2, "node_id": 7}, "index": 9})
    }

    fn raft(call: Json) -> Json {
        json!({"Raft": {"cluster": 6, "target": 8, "call": call}})
    }

    fn append(payloads: &[Json]) -> Json {
        let entries = Vec::from_iter(payloads.iter().map(|payload| json!({"log_id": log_id(), "payload": payload})));
        let request = json!({"vote": vote(), "prev_log_id": log_id(), "entries": entries, "leader_commit": log_id()});
        raft(json!({"Append": {"request": request, "synced": 8}}))
    }

    fn report() -> Json {
        json!({
            "id": 7, "standing": {"Member": 6}, "levels": {"min": 1, "max": 2}, "level": 1, "peers": ["a:1"],
            "leads": [7], "is_short_of_disk": false, "vitals": "{}",
        })
    }

    #[test]
    fn every_request_keeps_its_names() {
        let members = json!({"configs": [[7]], "nodes": {"7": "a:1"}});
        let batch = json!({"Normal": {"Batch": {"id": {"epoch": 4, "sequence": 5}, "records": [1, 2]}}});
        let candidacy = json!({"vote": vote(), "last_log_id": log_id(), "leadership_transfer": false});
        let membership = json!({"log_id": log_id(), "membership": members});
        let meta = json!({"last_log_id": log_id(), "last_membership": membership, "snapshot_id": ""});
        for request in [
            json!({"Report": {"is_from_member": true}}),
            json!({"Pass": {"description": "{}"}}),
            append(&[json!("Blank"), batch, json!({"Normal": {"Level": 2}}), json!({"Membership": members})]),
            raft(json!({"Vote": candidacy})),
            raft(json!({"PreVote": candidacy})),
            raft(json!({"Transfer": {"from_leader": vote(), "to_node_id": 8, "last_log_id": log_id()}})),
            raft(json!({"Snapshot": {"vote": vote(), "meta": meta, "checkpoint": [1], "lengths": [2]}})),
        ] {
            keeps_its_names::<PeerRequest>(request);
        }
    }

    #[test]
    fn every_answer_keeps_its_names() {
        keeps_its_names::<Hello>(json!({"levels": {"min": 1, "max": 2}}));
        keeps_its_names::<Answer<NodeReport>>(json!({"Ok": report()}));
        keeps_its_names::<Answer<NodeReport>>(json!({"Err": "it is starting"}));
        for answer in
            [json!({"Ok": log_id()}), json!({"Err": {"Conflict": log_id()}}), json!({"Err": {"HigherVote": vote()}})]
        {
            keeps_its_names::<StreamAppendResult<Types>>(answer);
        }
        keeps_its_names::<VoteResponse<Types>>(json!({"vote": vote(), "vote_granted": true, "last_log_id": log_id()}));
        keeps_its_names::<TransferLeaderResponse<Types>>(json!({"Ok": null}));
        keeps_its_names::<SnapshotResponse<Types>>(json!({"vote": vote()}));
    }

    #[test]
    fn a_field_of_a_later_release_is_skipped_at_any_depth() {
        let mut later = append(&[json!("Blank")]);
        for path in ["/Raft", "/Raft/call/Append", "/Raft/call/Append/request", "/Raft/call/Append/request/entries/0"] {
            later.pointer_mut(path).unwrap()["added"] = json!({"by": ["a later release"]});
        }
        let understood = decode::<PeerRequest>(&encode(&later)).unwrap();
        assert_eq!(serde_json::to_value(understood).unwrap(), append(&[json!("Blank")]));
    }

    #[test]
    fn an_optional_field_may_be_missing() {
        let mut earlier = report();
        earlier.as_object_mut().unwrap().remove("level");
        assert_eq!(decode::<NodeReport>(&encode(&earlier)).unwrap().level, None);
    }
}
