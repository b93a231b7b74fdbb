//! Content headers, properties and field tables.

use crate::support::*;
use amq_protocol::frame::{AMQPContentHeader, AMQPFrame};
use amq_protocol::protocol::BasicProperties;
use leveret_amqp091::wire::frame::{BASIC_CLASS, ContentHeader};
use leveret_codec::{DecodeError, Properties, Table, TableBuf, Value};
use proptest::option;
use proptest::prelude::*;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn content_header_reads_and_writes_as_the_oracle_does(
        texts in prop::collection::vec(option::of(text()), 10),
        headers in option::of(table()),
        (delivery_mode, priority, timestamp) in any::<(Option<u8>, Option<u8>, Option<u64>)>(),
        body_bytes: u64,
    ) {
        let our_headers = headers.as_ref().map(our_table);
        let view = our_headers.as_ref().map(TableBuf::view);
        let mut ours = Properties { headers: view, delivery_mode, priority, timestamp, ..Properties::default() };
        let mut theirs = BasicProperties::default();
        theirs = headers.into_iter().fold(theirs, BasicProperties::with_headers);
        theirs = delivery_mode.into_iter().fold(theirs, BasicProperties::with_delivery_mode);
        theirs = priority.into_iter().fold(theirs, BasicProperties::with_priority);
        theirs = timestamp.into_iter().fold(theirs, BasicProperties::with_timestamp);
        let strings: [(_, fn(_, _) -> _); 10] = [
            (&mut ours.content_type, BasicProperties::with_content_type),
            (&mut ours.content_encoding, BasicProperties::with_content_encoding),
            (&mut ours.correlation_id, BasicProperties::with_correlation_id),
            (&mut ours.reply_to, BasicProperties::with_reply_to),
            (&mut ours.expiration, BasicProperties::with_expiration),
            (&mut ours.message_id, BasicProperties::with_message_id),
            (&mut ours.kind, BasicProperties::with_type),
            (&mut ours.user_id, BasicProperties::with_user_id),
            (&mut ours.app_id, BasicProperties::with_app_id),
            (&mut ours.cluster_id, BasicProperties::with_cluster_id),
        ];
        for ((field, with), text) in strings.into_iter().zip(&texts) {
            *field = text.as_deref().map(str::as_bytes);
            theirs = text.iter().map(|text| text.as_str().into()).fold(theirs, with);
        }
        let theirs = AMQPContentHeader { class_id: BASIC_CLASS, body_size: body_bytes, properties: theirs };
        let expected = oracle_bytes(&AMQPFrame::Header(7, theirs));

        let (properties, mut written) = (ours.encode(), Vec::new());
        let header = ContentHeader { class: BASIC_CLASS, body_bytes, properties: &properties };
        header.write(7, &mut written);
        prop_assert_eq!(&written, &expected);
        prop_assert_eq!(ContentHeader::parse(whole(&expected).payload), Ok(header));
        prop_assert_eq!(Properties::parse(&properties), Ok(ours));
        for cut in 0..properties.len() {
            prop_assert_eq!(Properties::parse(&properties[..cut]), Err(DecodeError::Truncated));
        }
    }

    #[test]
    fn table_gives_back_the_values_that_went_in(theirs in table()) {
        let ours = our_table(&theirs);
        let parsed = Table::parse(ours.view().as_bytes()).unwrap();
        prop_assert_eq!(&parsed.iter().collect::<TableBuf>(), &ours);
        for (key, value) in theirs.inner() {
            with_our_value(value, &mut |value| assert_eq!(parsed.get(key.as_str()), Some(value)));
        }
    }
}

#[test]
fn repeated_key_means_its_first_value_even_once_sorted() {
    let table: TableBuf = [("b", Value::U8(2)), ("a", Value::Void), ("b", Value::U8(1))].into_iter().collect();
    assert_eq!(table.view().get("b"), Some(Value::U8(2)));
    assert_eq!(table.view().sorted().view().as_bytes(), b"\x01aV\x01bB\x02\x01bB\x01");
    assert_eq!(table.view().without(&["b"]).view().as_bytes(), b"\x01aV");
}

#[test]
fn capital_l_is_a_signed_integer_as_in_rabbitmq() {
    let table = Table::parse(b"\x01nL\xff\xff\xff\xff\xff\xff\xff\xfe").unwrap();
    assert_eq!(table.get("n"), Some(Value::I64(-2)));
}
