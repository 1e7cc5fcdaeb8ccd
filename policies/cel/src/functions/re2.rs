//! Rewrites a regular expression from RE2's syntax, which Kubernetes reads, to `regex-lite`'s.
//!
//! They look alike, but each takes some characters as they are where the other does not. For
//! example, RE2 reads `[\w-.]` as a class with a hyphen, and `\<` as `<`. So every literal that is
//! no letter or digit is written by its number, and what only `regex-lite` has is refused.
//!
//! No group captures, because nothing reads one, and `regex-lite` takes memory for every group in
//! every state, outside its size limit.

use std::fmt::Write;

/// RE2's `\s` has no vertical tab.
const SPACE: &str = r"\t\n\f\r\x20";
const NOT_SPACE: &str = r"\x00-\x08\x0B\x0E-\x1F\x21-\x{10FFFF}";
const MAX_REPETITIONS: u32 = 1000;

type Translation<T> = Result<T, &'static str>;

/// What a character or an escape stands for.
enum Atom {
    Character(char),
    /// The inside of a class, such as `\d`.
    Class(&'static str),
}

pub struct Translated {
    pub pattern: String,
    /// A pattern for a run of the characters that a match can hold. It may allow more.
    pub run_pattern: String,
}

#[derive(Default)]
struct Translator<'a> {
    rest: &'a str,
    output: String,
    /// Each literal, class and `.` of the output, with a `|` before it.
    alternatives: String,
    /// Whether the flag `i` is on.
    ignores_case: bool,
    /// The same for what is around each open group.
    outer_ignores_case: Vec<bool>,
}

pub fn translate(pattern: &str) -> Translation<Translated> {
    let mut translator = Translator { rest: pattern, ..Translator::default() };
    while !translator.rest.is_empty() {
        translator.next_item()?;
    }
    // With every letter and the flag `s`, it allows what the pattern does under any flags.
    let run_pattern = format!("(?s:[A-Za-z]{})+", translator.alternatives);
    Ok(Translated { pattern: translator.output, run_pattern })
}

impl Translator<'_> {
    fn next_item(&mut self) -> Translation<()> {
        if let Some(length) = repetition_length(self.rest)? {
            self.copy(length);
            self.copy_prefix("?");
            if repetition_length(self.rest)?.is_some() {
                return Err("a repetition is repeated");
            }
        } else if let Some(quoted) = self.rest.strip_prefix(r"\Q") {
            let (literal, rest) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            for character in literal.chars() {
                let start = self.output.len();
                self.push_literal(character);
                self.add_alternative(start);
            }
            self.rest = rest;
        } else if self.copy_prefix("(") {
            self.open_group()?;
        } else if self.copy_prefix(")") {
            self.ignores_case = self.outer_ignores_case.pop().ok_or("a ) closes no group")?;
        } else if self.rest.starts_with(['|', '^', '$']) {
            self.copy(1);
        } else if let [b'\\', b'A' | b'z' | b'b' | b'B', ..] = self.rest.as_bytes() {
            self.copy(2);
        } else {
            let start = self.output.len();
            self.one_character()?;
            self.add_alternative(start);
        }
        Ok(())
    }

    /// A literal, a class or a `.`.
    fn one_character(&mut self) -> Translation<()> {
        if self.copy_prefix("[") {
            self.class()?;
        } else if !self.copy_prefix(".") {
            match self.atom()? {
                Atom::Character(character) => self.push_literal(character),
                Atom::Class(class) => self.output.extend(["[", class, "]"]),
            }
        }
        Ok(())
    }

    fn add_alternative(&mut self, start: usize) {
        self.alternatives.extend(["|", &self.output[start..]]);
    }

    /// What follows `(`.
    fn open_group(&mut self) -> Translation<()> {
        if self.rest.starts_with("?P") || self.rest.starts_with("?<") {
            self.skip_group_name()?;
        } else if self.copy_prefix("?") {
            return self.flags();
        }
        self.output.push_str("?:");
        self.outer_ignores_case.push(self.ignores_case);
        Ok(())
    }

    fn skip_group_name(&mut self) -> Translation<()> {
        let (name, rest) = self.rest.split_once('>').ok_or("a group's name has no end")?;
        let name = name.strip_prefix("?P<").or(name.strip_prefix("?<")).unwrap_or_default();
        let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        if name.is_empty() || !is_word {
            return Err("a group's name is not valid");
        }
        self.rest = rest;
        Ok(())
    }

    /// What follows `(?`. `i:` opens a group, and `i)` holds for the rest of the one that is open.
    fn flags(&mut self) -> Translation<()> {
        let after_flags = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
        if after_flags.starts_with(':') {
            self.outer_ignores_case.push(self.ignores_case);
        } else if !after_flags.starts_with(')') {
            return Err("there is no look-around, and the flags are i, m, s and U");
        }
        let flags = &self.rest[..self.rest.len() - after_flags.len()];
        if let Some((before, _)) = flags.split_once('i') {
            self.ignores_case = !before.contains('-');
        }
        self.copy(flags.len() + 1);
        Ok(())
    }

    /// What follows `[`. A `]` that comes first is a literal.
    fn class(&mut self) -> Translation<()> {
        self.copy_prefix("^");
        loop {
            self.class_item()?;
            if self.copy_prefix("]") {
                return Ok(());
            }
        }
    }

    fn class_item(&mut self) -> Translation<()> {
        if let Some(named) = self.rest.strip_prefix("[:") {
            let after_name =
                named.trim_start_matches(|c: char| c.is_ascii_alphabetic() || c == '^');
            if let Some(rest) = after_name.strip_prefix(":]") {
                self.push_named_class(&named[..named.len() - after_name.len()]);
                self.rest = rest;
                return Ok(());
            }
        }
        match self.atom()? {
            Atom::Class(class) => self.output.push_str(class),
            Atom::Character(first) => {
                self.push_literal(first);
                let mut last = first;
                if !self.rest.starts_with("-]") && self.copy_prefix("-") {
                    let Atom::Character(end) = self.atom()? else {
                        return Err("a range ends in a class");
                    };
                    self.push_literal(end);
                    last = end;
                }
                self.push_lower_case(first, last);
            }
        }
        Ok(())
    }

    /// RE2 adds the other case before it negates, so `(?i)[[:^lower:]]` matches no letter.
    fn push_named_class(&mut self, name: &str) {
        let name = match name {
            "lower" | "upper" if self.ignores_case => "alpha",
            "^lower" | "^upper" if self.ignores_case => "^alpha",
            _ => name,
        };
        self.output.extend(["[:", name, ":]"]);
    }

    /// `regex-lite` adds no lower case to a range that has both cases, so its `(?i)[X-b]` lacks `x`.
    fn push_lower_case(&mut self, first: char, last: char) {
        let first = first.max('A');
        let last = last.min('Z');
        if self.ignores_case && first <= last {
            self.output.extend([first.to_ascii_lowercase(), '-', last.to_ascii_lowercase()]);
        }
    }

    fn atom(&mut self) -> Translation<Atom> {
        let first = self.take().ok_or("a [ is never closed")?;
        if first != '\\' {
            return Ok(Atom::Character(first));
        }
        let character = match self.take().ok_or("it ends in a backslash")? {
            'd' => return Ok(Atom::Class(r"\d")),
            'D' => return Ok(Atom::Class(r"\D")),
            'w' => return Ok(Atom::Class(r"\w")),
            'W' => return Ok(Atom::Class(r"\W")),
            's' => return Ok(Atom::Class(SPACE)),
            'S' => return Ok(Atom::Class(NOT_SPACE)),
            'p' | 'P' => return Err("sakeeper does not have Unicode classes"),
            'a' => '\x07',
            'f' => '\x0c',
            'n' => '\n',
            'r' => '\r',
            't' => '\t',
            'v' => '\x0b',
            'x' => self.hexadecimal().ok_or("a \\x has no valid number")?,
            digit @ '0'..='7' => self.octal(digit).ok_or("there are no backreferences")?,
            other if other.is_ascii() && !other.is_ascii_alphanumeric() => other,
            _ => return Err("it has an unknown escape"),
        };
        Ok(Atom::Character(character))
    }

    /// The `41` or `{41}` after `\x`.
    fn hexadecimal(&mut self) -> Option<char> {
        let (digits, rest) = match self.rest.strip_prefix('{') {
            Some(inside) => inside.split_once('}')?,
            None => self.rest.split_at_checked(2)?,
        };
        self.rest = rest;
        char::from_u32(u32::from_str_radix(digits, 16).ok()?)
    }

    /// Up to three digits. A single one other than 0 would be a backreference.
    fn octal(&mut self, first: char) -> Option<char> {
        let more = self.rest.bytes().take(2).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
        if more == 0 && first != '0' {
            return None;
        }
        let mut number = first.to_digit(8)?;
        for _ in 0..more {
            number = number * 8 + self.take()?.to_digit(8)?;
        }
        char::from_u32(number)
    }

    fn push_literal(&mut self, character: char) {
        if character.is_ascii_alphanumeric() || !character.is_ascii() {
            self.output.push(character);
        } else {
            // Writing to a String cannot fail.
            let _ = write!(self.output, "\\x{:02X}", u32::from(character));
        }
    }

    fn take(&mut self) -> Option<char> {
        let character = self.rest.chars().next()?;
        self.rest = &self.rest[character.len_utf8()..];
        Some(character)
    }

    fn copy(&mut self, length: usize) {
        let (copied, rest) = self.rest.split_at(length);
        self.output.push_str(copied);
        self.rest = rest;
    }

    fn copy_prefix(&mut self, prefix: &str) -> bool {
        let is_there = self.rest.starts_with(prefix);
        if is_there {
            self.copy(prefix.len());
        }
        is_there
    }
}

/// The length of the `*`, `+`, `?` or `{1,2}` that the text starts with. Any other `{` is a literal.
fn repetition_length(text: &str) -> Translation<Option<usize>> {
    if text.starts_with(['*', '+', '?']) {
        return Ok(Some(1));
    }
    let Some(inside) = text.strip_prefix('{') else { return Ok(None) };
    let after_counts = inside.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
    if !after_counts.starts_with('}') {
        return Ok(None);
    }
    let counts = &inside[..inside.len() - after_counts.len()];
    for count in counts.strip_suffix(',').unwrap_or(counts).splitn(2, ',') {
        match count.parse::<u32>() {
            Ok(number) if number > MAX_REPETITIONS => return Err("it repeats over 1000 times"),
            Ok(_) if count == "0" || !count.starts_with('0') => {}
            _ => return Ok(None),
        }
    }
    Ok(Some(counts.len() + 2))
}
