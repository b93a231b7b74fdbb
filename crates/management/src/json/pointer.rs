//! Following a JSON pointer (RFC 6901) without building the document, which could take ten times its size.

use serde::de::{Deserializer as _, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;

#[derive(Clone)]
pub struct Pointer(Vec<String>);

impl Pointer {
    pub fn parse(text: &str) -> Option<Self> {
        let unescape = |token: &str| token.replace("~1", "/").replace("~0", "~");
        (text.is_empty() || text.starts_with('/')).then(|| Self(text.split('/').skip(1).map(unescape).collect()))
    }

    pub fn follow<'a>(&self, document: &'a RawValue) -> Option<&'a RawValue> {
        self.0.iter().try_fold(document, |parent, token| parent.deserialize_any(Child(token)).ok()?)
    }
}

/// Picks the member or the element that a token names.
struct Child<'a>(&'a str);

impl<'de> Visitor<'de> for Child<'_> {
    type Value = Option<&'de RawValue>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some((key, value)) = members.next_entry::<String, _>()? {
            found = if key == self.0 { Some(value) } else { found };
        }
        Ok(found)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut elements: A) -> Result<Self::Value, A::Error> {
        let mut before = self.0.parse().unwrap_or(usize::MAX);
        while before > 0 && elements.next_element::<IgnoredAny>()?.is_some() {
            before -= 1;
        }
        let found = if before == 0 { elements.next_element()? } else { None };
        IgnoredAny.visit_seq(elements).map(|_| found)
    }
}
