//! Splitting a stream into frames.

use crate::support::*;
use amq_protocol::frame::{AMQPFrame, ProtocolVersion};
use leveret_amqp091::wire::frame::{self, FrameError, Kind, Split};
use proptest::collection::vec;
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn stream_gives_the_same_frames_however_it_arrives(
        sent in vec((1..=u16::MAX, vec(any::<u8>(), 0..=64)), 0..8),
        read_bytes in 1..100usize,
    ) {
        let frames = sent.iter().map(|(channel, body)| AMQPFrame::Body(*channel, body.clone()));
        let stream: Vec<u8> = frames.flat_map(|frame| oracle_bytes(&frame)).collect();
        let (mut buffer, mut received) = (Vec::new(), Vec::new());
        for read in stream.chunks(read_bytes) {
            buffer.extend_from_slice(read);
            while let Split::Whole(frame) = frame::split(&buffer, 64).unwrap() {
                prop_assert_eq!(frame.kind, Kind::Body);
                received.push((frame.channel, frame.payload.to_vec()));
                buffer.drain(..frame.payload.len() + frame::OVERHEAD_BYTES);
            }
        }
        prop_assert_eq!((received, buffer), (sent, Vec::new()));
    }
}

#[test]
fn part_of_a_frame_says_how_much_is_needed() {
    let mut bytes = Vec::new();
    frame::write(&mut bytes, Kind::Body, 1, |out| out.extend(b"hello"));
    for cut in 0..bytes.len() {
        assert_eq!(frame::split(&bytes[..cut], 5), Ok(Split::Needs(if cut < 7 { 7 } else { 13 })));
    }
}

#[test]
fn oversized_or_unknown_frame_is_refused_from_its_head_alone() {
    assert_eq!(frame::split(&frame::head(Kind::Body, 1, 6), 5), Err(FrameError::TooLarge { size: 6, max: 5 }));
    assert_eq!(frame::split(&[4, 0, 0, 0, 0, 0, 1], 5), Err(FrameError::UnknownKind(4)));
}

#[test]
fn wrong_end_marker_is_refused() {
    assert_eq!(frame::split(&[8, 0, 0, 0, 0, 0, 0, 0xCD], 5), Err(FrameError::BadEnd(0xCD)));
}

#[test]
fn greeting_and_heartbeat_are_the_oracles() {
    assert_eq!(oracle_bytes(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1())), frame::PROTOCOL_HEADER);
    assert_eq!(oracle_bytes(&AMQPFrame::Heartbeat), frame::HEARTBEAT);
    assert_eq!(whole(&frame::HEARTBEAT).kind, Kind::Heartbeat);
}
