//! Any bytes as a stream of frames. What decodes must encode to something that decodes the same.

#![no_main]

use leveret_amqp091::wire::Method;
use leveret_amqp091::wire::frame::{self, ContentHeader, Frame, Kind, Split};
use leveret_codec::Properties;

const PAYLOAD_BYTES_MAX: usize = 4096;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    // The fuzzer need not find a frame's length to reach the decoders.
    for kind in [Kind::Method, Kind::Header] {
        check_payload(Frame { kind, channel: 1, payload: input });
    }
    let mut rest = input;
    while let Ok(split) = frame::split(rest, PAYLOAD_BYTES_MAX) {
        let frame = match split {
            Split::Whole(frame) => frame,
            Split::Needs(bytes) => {
                assert!((rest.len() + 1..=PAYLOAD_BYTES_MAX + frame::OVERHEAD_BYTES).contains(&bytes));
                break;
            }
        };
        let mut written = Vec::new();
        frame::write(&mut written, frame.kind, frame.channel, |out| out.extend(frame.payload));
        rest = rest.strip_prefix(written.as_slice()).expect("a frame has one encoding");
        check_payload(frame);
    }
});

fn check_payload(Frame { kind, channel, payload }: Frame) {
    if kind == Kind::Method
        && let Ok(method) = Method::parse(payload)
    {
        let mut written = Vec::new();
        method.write(channel, &mut written);
        assert_eq!(written.len(), payload.len() + frame::OVERHEAD_BYTES);
        assert_eq!(Method::parse(&written[frame::HEAD_BYTES..written.len() - 1]), Ok(method));
    }
    if kind == Kind::Header
        && let Ok(header) = ContentHeader::parse(payload)
        && let Ok(properties) = Properties::parse(header.properties)
    {
        assert_eq!(properties.encode(), header.properties);
    }
}
