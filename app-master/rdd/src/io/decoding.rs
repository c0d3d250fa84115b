//! Bytes as text, and where they are not.

use std::io;

use bobbin_engine::Error;
use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::{Deserialize, Serialize};

use super::Files;
use crate::limits::LINE_BYTES;

/// How a file's bytes become lines.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Decoding {
    pub(super) encoding: &'static Encoding,
    lossy: bool,
    pub(super) longest_line: usize,
    /// What to do about invalid bytes.
    cure: String,
}

/// How a line break is stored.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unit {
    Byte,
    Little,
    Big,
}

impl Unit {
    pub(super) fn bytes(self) -> usize {
        if self == Self::Byte { 1 } else { 2 }
    }
}

impl Decoding {
    /// Strict UTF-8.
    pub(crate) fn plain(cure: &str) -> Self {
        Self { encoding: UTF_8, lossy: false, longest_line: LINE_BYTES, cure: cure.to_owned() }
    }

    pub(super) fn of(files: &Files) -> Result<Self, Error> {
        let name = files.encoding.as_deref().unwrap_or("utf-8");
        // In the others, a line can't be found without decoding all that is before it.
        let usable =
            |at: &&'static Encoding| at.is_ascii_compatible() || [UTF_16LE, UTF_16BE].contains(at);
        let encoding = Encoding::for_label(name.as_bytes()).filter(usable).ok_or_else(|| {
            Error::new(format_args!(
                "`{name}` is not an encoding that can be read: try utf-8, utf-16le, windows-1252, \
                 iso-8859-2, shift_jis, gbk or another name from the web's list"
            ))
        })?;
        let cure = "name its encoding with `Files::new(path).encoding(\"windows-1252\")`, or \
                    replace such bytes with `.lossy()`";
        let Files { lossy, longest_line, .. } = *files;
        Ok(Self { encoding, lossy, longest_line, cure: cure.to_owned() })
    }

    /// Follows the byte-order mark that `start` begins with, if it does, and gives its length.
    pub(super) fn follow_mark(&mut self, start: &[u8]) -> io::Result<usize> {
        if start.starts_with(b"\xff\xfe\0\0") || start.starts_with(b"\0\0\xfe\xff") {
            return Err(io::Error::other("it is in UTF-32: convert it to UTF-8 with iconv"));
        }
        let (encoding, len) = Encoding::for_bom(start).unwrap_or((self.encoding, 0));
        self.encoding = encoding;
        Ok(len)
    }

    pub(super) fn unit(&self) -> Unit {
        match self.encoding {
            encoding if encoding == UTF_16LE => Unit::Little,
            encoding if encoding == UTF_16BE => Unit::Big,
            _ => Unit::Byte,
        }
    }

    /// The text of the bytes that are at `offset` in their file.
    #[inline]
    pub(super) fn decode(&self, bytes: &[u8], offset: u64) -> io::Result<String> {
        match self.encoding.decode_without_bom_handling(bytes) {
            (_, true) if !self.lossy => Err(self.invalid(bytes, offset)),
            (text, _) => Ok(text.into_owned()),
        }
    }

    /// The same, onto `out`. It gets the text even if that is an error, with U+FFFD in it.
    #[inline]
    pub(super) fn append(&self, bytes: &[u8], offset: u64, out: &mut String) -> io::Result<()> {
        let (text, replaced) = self.encoding.decode_without_bom_handling(bytes);
        out.push_str(&text);
        if replaced && !self.lossy { Err(self.invalid(bytes, offset)) } else { Ok(()) }
    }

    #[cold]
    fn invalid(&self, bytes: &[u8], offset: u64) -> io::Error {
        let mut decoder = self.encoding.new_decoder_without_bom_handling();
        let mut text = String::with_capacity(3 * bytes.len() + 16);
        let at = match decoder.decode_to_string_without_replacement(bytes, &mut text, true) {
            (DecoderResult::Malformed(len, after), read) => read - usize::from(len + after),
            _ => 0,
        };
        let (byte, name, offset) = (bytes[at], self.encoding.name(), offset + at as u64);
        io::Error::other(format!(
            "the byte 0x{byte:02x} at offset {offset} is not valid {name}: {}",
            self.cure
        ))
    }
}
