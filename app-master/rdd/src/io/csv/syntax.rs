//! Where a row's fields begin and end.
//!
//! The `csv` crate is not used for this. It doesn't tell `""` from nothing, and it accepts a quote
//! that is never closed and drops one that is misplaced, each without a word.

use memchr::{memchr, memchr2};
use serde::{Deserialize, Serialize};

use crate::limits::CSV_FIELDS;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum Quoting {
    /// RFC 4180: a quote between quotes is written twice.
    #[default]
    Doubled,
    /// Or else after a backslash.
    Backslash,
    Never,
}

/// A quote opens a field only as its first character. Elsewhere it is text, as in `5" disk`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Syntax {
    pub(super) separator: u8,
    pub(super) quoting: Quoting,
    /// Whether a space after a separator belongs to the separator.
    pub(super) padded: bool,
}

/// What is wrong with the field after those that a row has so far.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unsplit {
    Unclosed,
    TextAfter,
    /// Each takes memory, though its text may be nothing.
    TooMany,
}

impl Syntax {
    pub(super) fn with(separator: char) -> Result<Self, String> {
        match separator {
            '"' | '\r' | '\n' | '\u{80}'.. => Err(format!(
                "{separator:?} can't be the separator: give an ASCII character that is no quote or \
                 line break"
            )),
            _ => Ok(Self { separator: separator as u8, quoting: Quoting::Doubled, padded: false }),
        }
    }

    /// Where the quote is that closes a field, and whether there are escapes between `from` and it.
    #[inline]
    fn closing(self, text: &[u8], mut from: usize) -> Option<(usize, bool)> {
        let (escape, mut escaped) =
            (if self.quoting == Quoting::Backslash { b'\\' } else { b'"' }, false);
        loop {
            let at = from + memchr2(b'"', escape, &text[from..])?;
            from = match text[at..] {
                [_, b'"', ..] | [b'\\', b'\\', ..] => at + 2,
                [b'\\', ..] => at + 1,
                _ => return Some((at, escaped)),
            };
            escaped = true;
        }
    }

    /// Whether a line ends between quotes, given whether it begins so.
    #[inline]
    pub(super) fn ends_open(self, line: &str, mut open: bool) -> bool {
        if self.quoting == Quoting::Never {
            return false;
        }
        let (line, mut from) = (line.as_bytes(), 0);
        loop {
            if open {
                let Some((at, _)) = self.closing(line, from) else { return true };
                from = at + 1;
            }
            let Some(at) = memchr(b'"', &line[from..]).map(|at| from + at) else { return false };
            let before =
                line[..at].strip_suffix(b" ").filter(|_| self.padded).unwrap_or(&line[..at]);
            (open, from) = (at == 0 || before.last() == Some(&self.separator), at + 1);
        }
    }
}

/// One row's text, and its fields.
#[derive(Default)]
pub(super) struct Row {
    pub(super) text: String,
    /// The fields that had escapes, without them.
    unescaped: String,
    spans: Vec<(usize, usize, Form)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Bare,
    Quoted,
    Escaped,
}

impl Row {
    /// Finds the fields of its text.
    pub(super) fn split(&mut self, syntax: Syntax) -> Result<(), Unsplit> {
        let (text, mut start) = (self.text.as_bytes(), 0);
        self.spans.clear();
        self.unescaped.clear();
        while start <= text.len() {
            if self.spans.len() == CSV_FIELDS {
                return Err(Unsplit::TooMany);
            }
            start += usize::from(syntax.padded && start > 0 && text.get(start) == Some(&b' '));
            if text.get(start) != Some(&b'"') || syntax.quoting == Quoting::Never {
                let end =
                    memchr(syntax.separator, &text[start..]).map_or(text.len(), |at| start + at);
                self.spans.push((start, end, Form::Bare));
                start = end + 1;
                continue;
            }
            let (end, escaped) = syntax.closing(text, start + 1).ok_or(Unsplit::Unclosed)?;
            if text.get(end + 1).is_some_and(|&next| next != syntax.separator) {
                return Err(Unsplit::TextAfter);
            }
            self.spans.push(if escaped {
                let from = self.unescaped.len();
                unescape(&self.text[start + 1..end], syntax.quoting, &mut self.unescaped);
                (from, self.unescaped.len(), Form::Escaped)
            } else {
                (start + 1, end, Form::Quoted)
            });
            start = end + 2;
        }
        Ok(())
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.spans.len()
    }

    #[inline]
    pub(super) fn field(&self, at: usize) -> &str {
        let (start, end, form) = self.spans[at];
        &(if form == Form::Escaped { &self.unescaped } else { &self.text })[start..end]
    }

    #[inline]
    pub(super) fn is_quoted(&self, at: usize) -> bool {
        self.spans[at].2 != Form::Bare
    }

    /// Whether it has several fields, and each is quoted, whether it needs that or not.
    #[inline]
    pub(super) fn is_all_quoted(&self) -> bool {
        self.len() > 1 && (0..self.len()).all(|at| self.is_quoted(at))
    }

    /// Whether a space follows each of its separators: `name, age`.
    pub(super) fn is_padded(&self) -> bool {
        self.len() > 1
            && (1..self.len()).all(|at| !self.is_quoted(at) && self.field(at).starts_with(' '))
    }

    pub(super) fn fields(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|at| self.field(at))
    }

    #[inline]
    pub(super) fn is_blank(&self) -> bool {
        self.fields().all(|field| field.chars().all(char::is_whitespace))
    }
}

fn unescape(text: &str, quoting: Quoting, out: &mut String) {
    let mut letters = text.chars().peekable();
    while let Some(letter) = letters.next() {
        let escapes = letter == '"' || letter == '\\' && quoting == Quoting::Backslash;
        out.push(letters.next_if(|next| escapes && matches!(next, '"' | '\\')).unwrap_or(letter));
    }
}
