//! Commands that are printed to be pasted into a shell.

use leveret_server::text::is_harmful;

pub fn command(name: &str, options: &[(&str, &str)], operands: &[&str]) -> String {
    let options = options
        .iter()
        .map(|(option, value)| format!("{option}{}{}", if value.starts_with('-') { '=' } else { ' ' }, quoted(value)));
    let (words, name) = (operands.iter().map(|operand| quoted(operand)), format!("leveret {name}"));
    let words: Vec<_> = match operands.iter().any(|operand| operand.starts_with('-')) {
        true => [name].into_iter().chain(options).chain(["--".into()]).chain(words).collect(),
        false => [name].into_iter().chain(words).chain(options).collect(),
    };
    words.join(" ")
}

/// Quotes a word for a POSIX shell. Characters that must not reach a terminal are escaped, within `$'…'`.
fn quoted(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|it| it.is_alphanumeric() || "-_./:@".contains(it)) {
        word.into()
    } else if word.contains(is_harmful) {
        format!("$'{}'", word.as_bytes().escape_ascii())
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
