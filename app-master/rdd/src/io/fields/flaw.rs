//! What is wrong with one record.

use std::fmt::{self, Display, Formatter};

use crate::limits::SHOWN_CHARS;

/// Why a record can't be read or written. It is boxed, since every field returns a `Result` of it.
#[derive(Debug)]
pub(in crate::io) struct Flaw(Box<Inner>);

#[derive(Debug)]
struct Inner {
    /// The way to the value, such as `items[2].price`.
    path: String,
    message: String,
    of_the_type: bool,
}

impl Flaw {
    #[cold]
    pub(in crate::io) fn new(message: impl Display) -> Self {
        Self(Box::new(Inner {
            path: String::new(),
            message: message.to_string(),
            of_the_type: false,
        }))
    }

    /// One that any row of the same columns would have.
    #[cold]
    pub(in crate::io) fn of_the_type(message: impl Display) -> Self {
        let mut flaw = Self::new(message);
        flaw.0.of_the_type = true;
        flaw
    }

    pub(in crate::io) fn is_of_the_type(&self) -> bool {
        self.0.of_the_type
    }

    /// Fails the job that is saving the record.
    pub(in crate::io) fn refuse_save(self) -> ! {
        bobbin_engine::give_up(format_args!("cannot save a record: {self}"))
    }

    /// The same, as seen from what holds the value under this name or `[index]`.
    #[cold]
    pub(in crate::io) fn within(mut self, step: impl Display) -> Self {
        let path = &self.0.path;
        let dot = if path.is_empty() || path.starts_with('[') { "" } else { "." };
        self.0.path = format!("{step}{dot}{path}");
        self
    }
}

impl Display for Flaw {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Inner { path, message, .. } = &*self.0;
        if path.is_empty() {
            f.write_str(message)
        } else {
            write!(f, "field {}: {message}", shown(path))
        }
    }
}

impl std::error::Error for Flaw {}

impl serde::de::Error for Flaw {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::of_the_type(format_args!(
            "it has no `{name}`: if it may lack one, make the field an `Option`"
        ))
    }
}

impl serde::ser::Error for Flaw {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl From<Flaw> for std::io::Error {
    fn from(flaw: Flaw) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, flaw)
    }
}

/// A file's text as a message repeats it: on one line, in backticks, and not too much of it.
pub(in crate::io) fn shown(text: &str) -> String {
    let mut shown = String::from("`");
    for (count, letter) in text.chars().enumerate() {
        match letter {
            _ if count == SHOWN_CHARS => return shown + "...`",
            '"' | '\'' | '\\' => shown.push(letter),
            _ => shown.extend(letter.escape_debug()),
        }
    }
    shown + "`"
}
