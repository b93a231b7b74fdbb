//! The syntax of `rabbitmq.conf`. No remark quotes a value, or a line that did not parse, since either may be a secret.

use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::fmt::Arguments;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The most that all the files together may hold.
const BYTES_MAX: u64 = 1 << 20;
const LINES_MAX: usize = 20_000;
const KEY_BYTES_MAX: usize = 512;
const VALUE_BYTES_MAX: usize = 16 << 10;
const INCLUDE_DEPTH_MAX: usize = 8;
/// The quote around a value that may run over several lines.
const LONG_QUOTE: &str = "'''";

/// Looks up an environment variable.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The value that one line, or one variable, gives to a key.
#[derive(Default)]
pub struct ConfigLine {
    pub text: String,
    pub is_secret: bool,
    /// Where the value comes from: a file and a line, or a variable.
    origin: String,
    /// Counts the lines of all files, so that remarks can be shown in order.
    order: usize,
}

/// A mistake or a warning about one line.
pub struct Remark {
    pub is_mistake: bool,
    pub text: String,
    pub order: usize,
}

impl ConfigLine {
    pub fn from_variable(name: &str, text: String) -> Self {
        Self { text, is_secret: is_secret(name), origin: name.into(), order: 0 }
    }

    pub fn mistake(&self, what: Arguments) -> Remark {
        Remark { is_mistake: true, ..self.warning(what) }
    }

    pub fn warning(&self, what: Arguments) -> Remark {
        Remark { is_mistake: false, text: format!("{}: {what}", self.origin), order: self.order }
    }
}

fn is_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    ["pass", "password", "secret"].iter().any(|word| name.ends_with(word))
}

pub struct ConfigReader<'a> {
    /// By the key's dot-separated words. Of two lines with one key, the later counts.
    pub entries: BTreeMap<Vec<String>, ConfigLine>,
    pub remarks: Vec<Remark>,
    environment: Environment<'a>,
    bytes: u64,
    lines: usize,
    depth: usize,
}

impl<'a> ConfigReader<'a> {
    pub fn new(environment: Environment<'a>) -> Self {
        Self { entries: BTreeMap::new(), remarks: Vec::new(), environment, bytes: 0, lines: 0, depth: 0 }
    }

    /// Reads a file, or a folder's `*.conf` in order of name.
    pub fn read(&mut self, path: &Path) -> Result<()> {
        if path.is_dir() {
            return self.include(path, "*.conf");
        }
        let text = self.text_of(path)?.replace("\r\n", "\n");
        let (mut lines, folder) = (text.split(['\n', '\r']).enumerate(), path.parent().unwrap_or(path));
        while let Some((index, line)) = lines.next() {
            self.lines += 1;
            ensure!(self.lines <= LINES_MAX, "{}: a configuration has at most {LINES_MAX} lines", path.display());
            let origin = format!("{}, line {}", path.display(), index + 1);
            let mut entry = ConfigLine { origin, order: self.lines, ..ConfigLine::default() };
            let code = line.split('#').next().unwrap_or_default().trim();
            match code.split_once(char::is_whitespace) {
                _ if code.is_empty() => {}
                Some(("include", files)) => match files.trim() {
                    file if !file.contains('*') && matches!(folder.join(file).try_exists(), Ok(false)) => {
                        self.remarks.push(entry.warning(format_args!("there is no {file} to include")));
                    }
                    files => self.include(folder, files).context(entry.origin)?,
                },
                _ => match self.parse(statement(line, lines.by_ref().map(|it| it.1)).trim(), folder, &mut entry) {
                    Ok(key) => drop(self.entries.insert(key, entry)),
                    Err(cause) => self.remarks.push(entry.mistake(format_args!("{cause}"))),
                },
            }
        }
        Ok(())
    }

    fn text_of(&mut self, path: &Path) -> Result<String> {
        let text = File::open(path).and_then(|file| io::read_to_string(file.take(BYTES_MAX + 1)));
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        self.bytes += text.len() as u64;
        ensure!(self.bytes <= BYTES_MAX, "{}: a configuration is at most {BYTES_MAX} bytes long", path.display());
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    fn include(&mut self, folder: &Path, files: &str) -> Result<()> {
        self.depth += 1;
        ensure!(self.depth <= INCLUDE_DEPTH_MAX, "includes are nested more than {INCLUDE_DEPTH_MAX} deep");
        if files.contains('*') {
            let pattern = Path::new(&glob::Pattern::escape(&folder.to_string_lossy())).join(files);
            glob::glob(&pattern.to_string_lossy())?.try_for_each(|path| self.read(&path?))?;
        } else {
            self.read(&folder.join(files))?;
        }
        self.depth -= 1;
        Ok(())
    }

    fn parse(&mut self, line: &str, folder: &Path, entry: &mut ConfigLine) -> Result<Vec<String>, String> {
        let malformed = match line {
            _ if line.starts_with(['[', '{', '%']) => "expected key = value; sections and Erlang terms are not read",
            _ if line.contains('＝') => "expected key = value, with an ASCII = and not a full-width one",
            _ => "expected key = value",
        };
        let (name, rest) = line.split_once('=').ok_or(malformed)?;
        let (name, rest) = (name.trim_end(), rest.trim_start());
        let key = split_key(name).filter(|_| !rest.is_empty() && rest != "=").ok_or(malformed)?;
        entry.is_secret = is_secret(name);
        let quote = if rest.starts_with(LONG_QUOTE) { LONG_QUOTE } else { "'" };
        let text = match rest.strip_prefix(quote) {
            Some(quoted) => {
                let (text, after) = quoted.split_once(quote).ok_or("the value has no closing quote")?;
                let is_over = after.trim_start().chars().next().is_none_or(|next| next == '#');
                is_over.then_some(text.trim_matches('\n')).ok_or("only a comment may follow the closing quote")?
            }
            None => match rest.split_once('#') {
                Some(("", _)) => return Err("the value is missing; put one that has a # in single quotes".into()),
                Some((text, _)) if text == text.trim_end() => {
                    let advice = "the # starts a comment; if it is part of the value, put that in single quotes";
                    self.remarks.push(entry.warning(format_args!("{name}: {advice}")));
                    text
                }
                Some((text, _)) => text.trim_end(),
                None => rest,
            },
        };
        if rest.starts_with('"') && text.ends_with('"') {
            self.remarks
                .push(entry.warning(format_args!("{name}: double quotes are part of a value; use single ones")));
        }
        let value = match text.strip_prefix("$(<").and_then(|rest| rest.strip_suffix(')')) {
            Some(file) => self.value_in(&folder.join(file.trim())),
            None => self.interpolate(text, &mut entry.is_secret),
        };
        entry.text = value.map_err(|cause| format!("{name}: {cause}"))?;
        if entry.text.len() > VALUE_BYTES_MAX {
            return Err(format!("{name}: a value is at most {VALUE_BYTES_MAX} bytes long"));
        }
        Ok(key)
    }

    /// `$(<FILE)` stands for a file's text, without its last line ending.
    fn value_in(&mut self, path: &Path) -> Result<String, String> {
        let text = self.text_of(path).map_err(|error| format!("{error:#}"))?;
        Ok(text.trim_end_matches(['\n', '\r']).into())
    }

    /// `$(NAME)` stands for an earlier key's value, or for an environment variable's.
    fn interpolate(&self, mut text: &str, hides: &mut bool) -> Result<String, String> {
        let mut value = String::new();
        while let Some((before, (name, after))) =
            text.split_once("$(").and_then(|(before, rest)| Some((before, rest.split_once(')')?)))
            && value.len() <= VALUE_BYTES_MAX
        {
            let name = name.trim();
            let earlier = split_key(name).and_then(|key| self.entries.get(&key));
            let Some(part) = earlier.map(|entry| entry.text.clone()).or_else(|| (self.environment)(name)) else {
                let name = if *hides { "…".into() } else { name.escape_debug().to_string() };
                return Err(format!("the environment variable in $({name}) is not set"));
            };
            *hides |= is_secret(name) || earlier.is_some_and(|entry| entry.is_secret);
            value.extend([before, &part]);
            text = after;
        }
        Ok(value + text)
    }
}

/// The line, with as many of the following ones as its value runs over.
fn statement<'a>(line: &str, following: impl Iterator<Item = &'a str>) -> String {
    let mut statement = line.to_owned();
    let opened = line.split_once('=').and_then(|(_, value)| value.trim_start().strip_prefix(LONG_QUOTE));
    if opened.is_some_and(|value| !value.contains(LONG_QUOTE)) {
        for line in following {
            statement.extend(["\n", line]);
            if line.contains(LONG_QUOTE) {
                break;
            }
        }
    }
    statement
}

/// `\.` is a dot inside a word, as in `loopback_users.first\.last`.
fn split_key(name: &str) -> Option<Vec<String>> {
    let is_allowed = |it: char| it.is_alphanumeric() || "_-.@".contains(it);
    if name.len() > KEY_BYTES_MAX || !name.replace("\\.", ".").chars().all(is_allowed) {
        return None;
    }
    let words: Vec<_> = name.replace("\\.", "\\").split('.').map(|word| word.replace('\\', ".")).collect();
    words.iter().all(|word| !word.is_empty()).then_some(words)
}
