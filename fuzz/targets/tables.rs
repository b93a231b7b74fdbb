//! Any bytes as a field table. One that is accepted can be walked to its end, shown, and written again.

#![no_main]

use leveret_codec::{NESTING_MAX, Table, TableBuf, Value};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(table) = Table::parse(input) else { return };
    assert!(depth(Value::Table(table)) <= NESTING_MAX);

    // The bytes may differ, since `true` and a 64-bit integer each have several spellings.
    let copy = TableBuf::from_iter(table.iter());
    assert_eq!(copy.view().as_bytes().len(), input.len());
    assert_eq!(format!("{:?}", Table::parse(copy.view().as_bytes()).unwrap()), format!("{table:?}"));

    let sorted = table.sorted();
    assert!(sorted.view().iter().is_sorted_by_key(|(key, _)| key));
    for (key, _) in table.iter().take(8) {
        assert_eq!(sorted.view().get(key).unwrap().to_string(), table.get(key).unwrap().to_string());
    }
});

fn depth(value: Value) -> usize {
    assert!(value.as_number().is_none_or(f64::is_finite));
    match value {
        Value::Table(table) => 1 + table.iter().map(|(_, value)| depth(value)).max().unwrap_or(0),
        Value::Array(array) => 1 + array.iter().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
