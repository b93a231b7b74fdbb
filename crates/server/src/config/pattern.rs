//! Patterns for keys, word by word: `a|b` is either word, `*` a name of the user's choice, and a last `**` any words
//! or none.

pub fn matches(pattern: &str, key: &[String]) -> bool {
    let mut words = key.iter();
    for part in pattern.split('.') {
        if part == "**" {
            return true;
        }
        if !words.next().is_some_and(|word| part == "*" || part.split('|').any(|choice| choice == word)) {
            return false;
        }
    }
    words.next().is_none()
}

/// The word that `*` stands for.
pub fn wildcard<'a>(pattern: &str, key: &'a [String]) -> Option<&'a str> {
    pattern.split('.').zip(key).find(|(part, _)| *part == "*").map(|(_, word)| word.as_str())
}

pub fn likely_spelling<'a>(patterns: impl Iterator<Item = &'a str>, key: &[String]) -> Option<String> {
    let typed = key.join(".").to_lowercase();
    let candidates = patterns.map(|pattern| nearest(pattern, key));
    let scored = candidates.map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate));
    // A key that only lacks its last word, as `disk_free_limit` does, differs from the right one by more than a typo
    // would.
    let is_close = |distance: usize, candidate: &str| {
        distance <= (typed.len() / 3).max(2) || candidate.strip_prefix(&typed).is_some_and(|rest| rest.starts_with('.'))
    };
    let close = scored.filter(|(distance, candidate)| is_close(*distance, candidate));
    close.min_by_key(|(distance, _)| *distance).map(|(_, candidate)| candidate)
}

/// The key that fits `pattern` and is most like `key`.
fn nearest(pattern: &str, key: &[String]) -> String {
    let mut words = Vec::new();
    for (index, part) in pattern.split('.').enumerate() {
        let typed = key.get(index).map(String::as_str);
        let distance = |choice: &&str| strsim::osa_distance(choice, &typed.unwrap_or_default().to_lowercase());
        match part {
            "**" => words.extend(key.iter().skip(index).map(String::as_str)),
            "*" => words.push(typed.unwrap_or("1")),
            _ => words.extend(part.split('|').min_by_key(distance)),
        }
    }
    words.join(".")
}
