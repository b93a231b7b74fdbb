//! Users' text, made safe to show on a terminal or in a log.

use std::borrow::Cow;

/// Spells out whatever could end a line or a cell, drive a terminal, or reverse the text around it.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars().map(|it| if is_harmful(it) { it.escape_default().to_string() } else { it.into() }).collect()
}

pub fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
