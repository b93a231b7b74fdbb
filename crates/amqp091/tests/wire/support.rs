use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame};
use amq_protocol::types::{AMQPValue, DecimalValue, FieldTable};
use leveret_amqp091::wire::frame::{self, Frame, Split};
use leveret_codec::{ArrayBuf, TableBuf, Value};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

pub fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

pub fn oracle_bytes(frame: &AMQPFrame) -> Vec<u8> {
    gen_frame(frame)(WriteContext::from(Vec::new())).unwrap().into_inner().0
}

pub fn whole(bytes: &[u8]) -> Frame<'_> {
    let Ok(Split::Whole(frame)) = frame::split(bytes, usize::MAX) else { panic!("not a frame: {bytes:?}") };
    assert_eq!(frame.payload.len() + frame::OVERHEAD_BYTES, bytes.len());
    frame
}

pub fn text() -> impl Strategy<Value = String> {
    prop_oneof![9 => "[a-zé.]{0,12}", 1 => "[a-z]{255}"]
}

pub fn table() -> impl Strategy<Value = FieldTable> {
    let leaf = prop_oneof![
        any::<bool>().prop_map(AMQPValue::Boolean),
        any::<i8>().prop_map(AMQPValue::ShortShortInt),
        any::<u8>().prop_map(AMQPValue::ShortShortUInt),
        any::<i16>().prop_map(AMQPValue::ShortInt),
        any::<u16>().prop_map(AMQPValue::ShortUInt),
        any::<i32>().prop_map(AMQPValue::LongInt),
        any::<u32>().prop_map(AMQPValue::LongUInt),
        any::<i64>().prop_map(AMQPValue::LongLongInt),
        (-1e9..1e9f32).prop_map(AMQPValue::Float),
        (-1e99..1e99).prop_map(AMQPValue::Double),
        any::<(u8, u32)>().prop_map(|(scale, value)| AMQPValue::DecimalValue(DecimalValue { scale, value })),
        vec(any::<u8>(), 0..300).prop_map(|bytes| AMQPValue::LongString(bytes.into())),
        vec(any::<u8>(), 0..9).prop_map(|bytes| AMQPValue::ByteArray(bytes.into())),
        any::<u64>().prop_map(AMQPValue::Timestamp),
        Just(AMQPValue::Void),
    ];
    table_of(leaf.prop_recursive(3, 16, 4, |inner| {
        let array = vec(inner.clone(), 0..4).prop_map(|items| AMQPValue::FieldArray(items.into()));
        prop_oneof![array, table_of(inner).prop_map(AMQPValue::FieldTable)]
    }))
}

fn table_of(value: impl Strategy<Value = AMQPValue>) -> impl Strategy<Value = FieldTable> {
    btree_map(text().prop_map(Into::into), value, 0..5).prop_map(Into::into)
}

/// The same table, built with our codec.
pub fn our_table(table: &FieldTable) -> TableBuf {
    let mut ours = TableBuf::default();
    table.inner().iter().for_each(|(key, value)| with_our_value(value, &mut |value| ours.push(key.as_str(), value)));
    ours
}

pub fn with_our_value(value: &AMQPValue, take: &mut dyn FnMut(Value)) {
    match *value {
        AMQPValue::Boolean(flag) => take(Value::Bool(flag)),
        AMQPValue::ShortShortInt(n) => take(Value::I8(n)),
        AMQPValue::ShortShortUInt(n) => take(Value::U8(n)),
        AMQPValue::ShortInt(n) => take(Value::I16(n)),
        AMQPValue::ShortUInt(n) => take(Value::U16(n)),
        AMQPValue::LongInt(n) => take(Value::I32(n)),
        AMQPValue::LongUInt(n) => take(Value::U32(n)),
        AMQPValue::LongLongInt(n) => take(Value::I64(n)),
        AMQPValue::Float(n) => take(Value::F32(n)),
        AMQPValue::Double(n) => take(Value::F64(n)),
        AMQPValue::DecimalValue(DecimalValue { scale, value }) => take(Value::Decimal { scale, digits: value }),
        AMQPValue::LongString(ref string) => take(Value::String(string.as_bytes())),
        AMQPValue::ByteArray(ref bytes) => take(Value::Bytes(bytes.as_slice())),
        AMQPValue::Timestamp(seconds) => take(Value::Timestamp(seconds)),
        AMQPValue::FieldTable(ref table) => take(Value::Table(our_table(table).view())),
        AMQPValue::FieldArray(ref items) => {
            let mut array = ArrayBuf::default();
            items.as_slice().iter().for_each(|item| with_our_value(item, &mut |value| array.push(value)));
            take(Value::Array(array.view()));
        }
        AMQPValue::Void => take(Value::Void),
        AMQPValue::ShortString(_) => unreachable!("a table cannot hold one"),
    }
}
