//! Malformed input is an error, never a panic.

use crate::support::*;
use leveret_amqp091::wire::frame::{self, ContentHeader, Split};
use leveret_amqp091::wire::{Method, MethodError, MethodId};
use leveret_codec::{DecodeError, NESTING_MAX, Properties, Table};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

/// Mostly small numbers, which pass for lengths and so get past the first field.
fn bytes() -> impl Strategy<Value = Vec<u8>> {
    vec(prop_oneof![6 => Just(0), 3 => 0..4u8, 1 => any::<u8>()], 0..24)
}

/// A table that holds `depth - 1` tables (`F`) or arrays (`A`), each inside the last.
fn nested(tag: u8, depth: usize) -> Vec<u8> {
    let key: &[u8] = if tag == b'F' { &[0] } else { &[] };
    let mut bytes = vec![0];
    for inside in (0..depth - 1).rev() {
        bytes.push(tag);
        bytes.extend(((inside * (5 + key.len())) as u32).to_be_bytes());
        bytes.extend(if inside > 0 { key } else { &[] });
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, ..seeded() })]

    #[test]
    fn arbitrary_method_is_refused_or_survives_a_round_trip(
        class in select(&[10u8, 20, 30, 40, 50, 60, 85, 90][..]),
        method in select(&[10u8, 11, 20, 21, 30, 40, 50, 60, 70, 80][..]),
        arguments in bytes(),
    ) {
        for length in 0..=arguments.len() {
            if let Ok(parsed) = Method::parse(&[&[0, class, 0, method], &arguments[..length]].concat()) {
                let mut written = Vec::new();
                parsed.write(1, &mut written);
                prop_assert_eq!(Method::parse(whole(&written).payload), Ok(parsed));
            }
        }
    }

    #[test]
    fn arbitrary_bytes_are_refused_or_accounted_for(bytes in bytes()) {
        if let Ok(properties) = Properties::parse(&bytes) {
            prop_assert_eq!(&properties.encode(), &bytes);
        }
        prop_assert_eq!(ContentHeader::parse(&bytes).is_ok(), bytes.len() >= 12);
        if let Ok(Split::Needs(length)) = frame::split(&bytes, 4096) {
            prop_assert!(bytes.len() < length && length <= 4096 + frame::OVERHEAD_BYTES);
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn altered_table_is_refused_or_can_be_read_to_its_end(table in table(), changes: [(Index, u8); 16]) {
        for (at, byte) in changes {
            let mut bytes = [our_table(&table).view().as_bytes(), b"\0V"].concat();
            *at.get_mut(&mut bytes) = byte;
            if let Ok(table) = Table::parse(&bytes) {
                prop_assert_eq!(table.sorted().view().as_bytes().len(), bytes.len());
            }
        }
    }
}

#[test]
fn nesting_is_accepted_up_to_the_limit_and_no_further() {
    for tag in *b"FA" {
        assert!(Table::parse(&nested(tag, NESTING_MAX)).is_ok());
        assert_eq!(Table::parse(&nested(tag, NESTING_MAX + 1)), Err(DecodeError::TooDeep));
        assert_eq!(Table::parse(&nested(tag, 200_000)), Err(DecodeError::TooDeep));
    }
}

#[test]
fn each_mistake_has_its_own_error() {
    assert_eq!(Table::parse(b"\x01kS\xff\xff\xff\xff"), Err(DecodeError::Truncated));
    assert_eq!(Table::parse(b"\x01k?"), Err(DecodeError::UnknownFieldType(b'?')));
    assert_eq!(Properties::parse(&[0, 1]), Err(DecodeError::UnknownProperty));
    assert_eq!(Properties::parse(&[0, 0, 0]), Err(DecodeError::TrailingBytes));
    assert_eq!(Method::parse(&[0, 60, 0, 9]), Err(MethodError::Unknown(MethodId { class: 60, method: 9 })));
}

#[test]
fn queue_name_must_be_utf8_but_a_published_routing_key_need_not() {
    assert_eq!(Method::parse(&[0, 60, 0, 70, 0, 0, 1, 0xff, 0]), Err(DecodeError::NotUtf8.into()));
    let parsed = Method::parse(&[0, 60, 0, 40, 0, 0, 0, 1, 0xff, 0]);
    assert!(matches!(parsed, Ok(Method::BasicPublish(publish)) if publish.routing_key == [0xff]));
}
