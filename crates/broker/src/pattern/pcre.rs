//! RabbitMQ's patterns are PCRE's. This rewrites the parts that `fancy_regex` refuses or reads otherwise.

const DIGIT: &str = "0-9";
const WORD: &str = "0-9A-Za-z_";
const SPACE: &str = r"\t-\r\x20";
const HORIZONTAL_SPACE: &str = r"\t\x20\x{a0}";
const VERTICAL_SPACE: &str = r"\n-\r\x{85}";
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

/// The same pattern in the syntax of `fancy_regex`, which finds any mistake that this leaves.
pub fn from_pcre(source: &str) -> Result<String, String> {
    PatternReader { rest: source, is_quoting: false }.pattern()
}

enum Token {
    /// A character as it was written, which may be an operator.
    Bare(char),
    /// A character that stands for itself.
    Literal(char),
    /// Already in the syntax of `fancy_regex`.
    Translated(String),
}

struct PatternReader<'a> {
    rest: &'a str,
    /// Between `\Q` and `\E`.
    is_quoting: bool,
}

impl<'a> PatternReader<'a> {
    fn pattern(mut self) -> Result<String, String> {
        // Whether the flag `x` is on, here and outside each open group.
        let (mut has_comments, mut outside) = (false, Vec::new());
        let mut out = String::new();
        while let Some(token) = self.token(false)? {
            match token {
                Token::Bare('[') => out += &self.class()?,
                Token::Bare('{') if !self.is_at_repeat() => out += &literal('{'),
                Token::Bare('#') if has_comments => drop(self.take_while(usize::MAX, |it| it != '\n')),
                Token::Bare('(') if self.eat("?#") => drop(self.take_until(')')?),
                Token::Bare('(') if self.eat("?R)") => out += r"\g<0>",
                Token::Bare('(') => {
                    outside.push(has_comments);
                    out.push('(');
                    if let Some(flags) = self.flags() {
                        let (on, off) = flags.split_once('-').unwrap_or((flags, ""));
                        has_comments = (has_comments || on.contains('x')) && !off.contains('x');
                        // Flags with no group of their own hold on past their parenthesis.
                        if self.rest[1 + flags.len()..].starts_with(')') {
                            *outside.last_mut().expect("just pushed") = has_comments;
                        }
                    }
                }
                Token::Bare(')') => {
                    has_comments = outside.pop().unwrap_or(has_comments);
                    out.push(')');
                }
                Token::Bare(character) => out.push(character),
                Token::Literal(character) => out += &literal(character),
                Token::Translated(text) => out += &text,
            }
        }
        Ok(out)
    }

    /// PCRE has no classes within classes, and no operators on them such as `&&`.
    fn class(&mut self) -> Result<String, String> {
        let (mut out, mut items) = (String::from(if self.eat("^") { "[^" } else { "[" }), Vec::new());
        loop {
            match self.token(true)?.ok_or("a [ has no ]")? {
                Token::Bare(']') if !items.is_empty() => break,
                Token::Bare('[') => items.push(self.posix_class()?.unwrap_or(Token::Literal('['))),
                item => items.push(item),
            }
        }
        let mut items = items.as_slice();
        while let Some(item) = items.split_off_first() {
            match item {
                Token::Translated(set) => out += set,
                Token::Bare(first) | Token::Literal(first) => {
                    out += &literal(*first);
                    // A hyphen makes a range only between two characters.
                    if let [Token::Bare('-'), Token::Bare(last) | Token::Literal(last), after @ ..] = items {
                        out += &format!("-{}", literal(*last));
                        items = after;
                    }
                }
            }
        }
        Ok(out + "]")
    }

    fn posix_class(&mut self) -> Result<Option<Token>, String> {
        let inside = self.rest.split_once(']').and_then(|(inside, _)| inside.strip_prefix(':')?.strip_suffix(':'));
        let Some(name) = inside else { return Ok(None) };
        if !POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)) {
            return Err(format!("there is no class [:{name}:]"));
        }
        Ok(Some(Token::Translated(format!("[{}]", self.take_until(']')?))))
    }

    fn token(&mut self, is_in_class: bool) -> Result<Option<Token>, String> {
        loop {
            if self.eat(r"\E") {
                self.is_quoting = false;
            } else if !self.is_quoting && self.eat(r"\Q") {
                self.is_quoting = true;
            } else {
                return match self.next() {
                    Some(character) if self.is_quoting => Ok(Some(Token::Literal(character))),
                    Some('\\') => self.escape(is_in_class).map(Some),
                    character => Ok(character.map(Token::Bare)),
                };
            }
        }
    }

    fn escape(&mut self, is_in_class: bool) -> Result<Token, String> {
        let (start, letter) = (self.rest, self.next().ok_or("it ends with a backslash")?);
        let set = |members| format!("[{}{members}]", if letter.is_ascii_uppercase() { "^" } else { "" });
        let translated = match letter {
            'd' | 'D' => set(DIGIT),
            'w' | 'W' => set(WORD),
            's' | 'S' => set(SPACE),
            'h' | 'H' => set(HORIZONTAL_SPACE),
            'v' | 'V' => set(VERTICAL_SPACE),
            'p' | 'P' if self.eat("{") => format!(r"\{letter}{{{}}}", self.take_until('}')?),
            'p' | 'P' => format!(r"\{letter}{}", self.take_while(1, char::is_alphabetic)),
            'x' if self.eat("{") => return numbered(self.take_until('}')?, 16),
            'o' if self.eat("{") => return numbered(self.take_until('}')?, 8),
            'x' => return byte(self.take_while(2, |it| it.is_ascii_hexdigit()), 16),
            '0'..='7' if letter == '0' || is_in_class => {
                self.rest = start;
                return byte(self.take_while(3, |it| it.is_digit(8)), 8);
            }
            'c' => {
                let key = self.next().filter(char::is_ascii).ok_or(r"\c needs an ASCII character")?;
                return Ok(Token::Literal(char::from(key.to_ascii_uppercase() as u8 ^ 0x40)));
            }
            'a' => return Ok(Token::Literal('\x07')),
            'b' if is_in_class => return Ok(Token::Literal('\x08')),
            'e' => return Ok(Token::Literal('\x1b')),
            'f' => return Ok(Token::Literal('\x0c')),
            'n' => return Ok(Token::Literal('\n')),
            'r' => return Ok(Token::Literal('\r')),
            't' => return Ok(Token::Literal('\t')),
            // PCRE refuses these, so they keep whatever meaning they have here.
            'l' | 'L' | 'u' | 'U' => format!(r"\{letter}"),
            _ if is_in_class => return Ok(Token::Literal(letter)),
            'b' => format!("(?:(?<=[{WORD}])(?![{WORD}])|(?<![{WORD}])(?=[{WORD}]))"),
            'B' => format!("(?:(?<=[{WORD}])(?=[{WORD}])|(?<![{WORD}])(?![{WORD}]))"),
            'g' | 'k' if self.eat("{") => format!(r"\k<{}>", self.take_until('}')?),
            'g' if !self.rest.starts_with(['<', '\'']) => {
                format!(r"\k<{}{}>", self.take_while(1, |it| it == '-'), self.take_while(9, |it| it.is_ascii_digit()))
            }
            '1'..='9' | 'A' | 'C' | 'G' | 'K' | 'N' | 'R' | 'X' | 'Z' | 'g' | 'k' | 'z' => format!(r"\{letter}"),
            _ => return Ok(Token::Literal(letter)),
        };
        Ok(Token::Translated(translated))
    }

    /// After a `{`. To PCRE, `{,3}` is plain text.
    fn is_at_repeat(&self) -> bool {
        let is_number = |text: &str| text.bytes().all(|it| it.is_ascii_digit());
        self.rest.split_once('}').is_some_and(|(inside, _)| {
            let (least, most) = inside.split_once(',').unwrap_or((inside, ""));
            !least.is_empty() && is_number(least) && is_number(most)
        })
    }

    /// After a `(`: the `i-x` of `(?i-x)` or of `(?i-x:`.
    fn flags(&self) -> Option<&'a str> {
        let rest = self.rest.strip_prefix('?')?;
        let (flags, after) = rest.split_at(rest.find(|it: char| !it.is_ascii_alphabetic() && it != '-')?);
        after.starts_with([')', ':']).then_some(flags)
    }

    fn next(&mut self) -> Option<char> {
        self.take_while(1, |_| true).chars().next()
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, most: usize, fits: impl Fn(char) -> bool) -> &'a str {
        let length = self.rest.chars().take(most).take_while(|&it| fits(it)).map(char::len_utf8).sum();
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn take_until(&mut self, end: char) -> Result<&'a str, String> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end).ok_or_else(|| format!("a {end} is missing"))?;
        Ok(taken)
    }
}

/// A form that means the character itself wherever it stands.
fn literal(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

fn numbered(digits: &str, radix: u32) -> Result<Token, String> {
    let character = u32::from_str_radix(digits, radix).ok().and_then(char::from_u32);
    character.map(Token::Literal).ok_or_else(|| format!("no character has the number {digits}"))
}

/// RabbitMQ matches the bytes of a name, and Leveret its characters. They are the same only up to 127.
fn byte(digits: &str, radix: u32) -> Result<Token, String> {
    match numbered(&format!("0{digits}"), radix)? {
        Token::Literal('\u{80}'..) => Err(r"names are matched by character, not by byte: write é or \x{e9}".into()),
        token => Ok(token),
    }
}
