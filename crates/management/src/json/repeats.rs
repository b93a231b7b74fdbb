//! Keys that an object has more than once. RabbitMQ takes the first, where serde takes the last or refuses.

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::ops::Range;

pub struct Repeat {
    pub key: String,
    pub line: usize,
}

/// Returns the text with blanks in place of each repeated member, and those members. With blanks, a later error still
/// names the right line and column.
pub fn without_repeats(text: &[u8]) -> serde_json::Result<(Cow<'_, [u8]>, Vec<Repeat>)> {
    let (mut reader, mut finder) =
        (serde_json::Deserializer::from_slice(text), RepeatFinder { text, found: Vec::new() });
    (&mut finder).deserialize(&mut reader)?;
    reader.end()?;
    let (mut blanked, mut repeats) = (Cow::Borrowed(text), Vec::new());
    let (mut line, mut counted_to) = (1, 0);
    for (key, member) in finder.found {
        line += text[counted_to..member.start].iter().filter(|&&byte| byte == b'\n').count();
        counted_to = member.start;
        repeats.push(Repeat { key, line });
        let comma = text[..member.start].iter().rposition(|&byte| byte == b',').expect("a member stands before it");
        blanked.to_mut()[comma..member.end].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
    }
    Ok((blanked, repeats))
}

struct RepeatFinder<'de> {
    text: &'de [u8],
    /// Each key, and where it stands in the text with its value.
    found: Vec<(String, Range<usize>)>,
}

impl RepeatFinder<'_> {
    fn place_of(&self, part: &RawValue) -> Range<usize> {
        let start = part.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + part.get().len()
    }
}

impl<'de> DeserializeSeed<'de> for &mut RepeatFinder<'de> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

macro_rules! pass_over {
    ($($method:ident($($kind:ty)?)),*) => {$(
        fn $method<E>(self $(, _: $kind)?) -> Result<(), E> {
            Ok(())
        }
    )*};
}

impl<'de> Visitor<'de> for &mut RepeatFinder<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    pass_over!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut keys = HashSet::new();
        while let Some(spelled) = members.next_key::<&RawValue>()? {
            let key: String = serde_json::from_str(spelled.get()).map_err(de::Error::custom)?;
            if let Some(key) = keys.replace(key) {
                let member = self.place_of(spelled).start..self.place_of(members.next_value()?).end;
                self.found.push((key, member));
            } else {
                members.next_value_seed(&mut *self)?;
            }
        }
        Ok(())
    }
}
