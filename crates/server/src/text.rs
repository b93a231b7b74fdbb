//! Users' text, made safe to show on a terminal or in a log.

use serde_json::Value as Json;
use std::borrow::Cow;

/// Spells out whatever could end a line or a cell, drive a terminal, or reverse the text around it.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars().map(|it| if is_harmful(it) { it.escape_default().to_string() } else { it.into() }).collect()
}

/// The same value, without the control characters that JSON lets through.
pub fn harmless_json(value: &Json) -> String {
    let escaped = |it: char| if is_harmful(it) { format!("\\u{:04x}", u32::from(it)) } else { it.into() };
    let text = value.to_string();
    if text.contains(is_harmful) { text.chars().map(escaped).collect() } else { text }
}

pub fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
