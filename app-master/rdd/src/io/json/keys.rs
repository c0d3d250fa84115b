//! Refuses a file that has nothing to do with the type, and would be read as records of `None`.
//!
//! One such record proves nothing, since writers leave nulls out.

use super::members::Pairs;
use super::reader::{IF_LONG, trimmed};
use crate::io::bad_records::refuse;
use crate::io::fields::{Field, alike, shown};
use crate::io::numbered::Numbered;
use crate::stream::stop_if_cancelled;

/// Whether a line has a key for any of the fields, if it is an object with any keys.
fn fits(line: &str, fields: &[Field]) -> Option<bool> {
    let pairs: Pairs = serde_json::from_str(trimmed(line)).ok()?;
    let is_field = |key| fields.iter().flat_map(|field| field.0).any(|name| alike(name, key));
    pairs.keys().next().map(|_| pairs.keys().any(is_field))
}

/// Unless `line` fits, this reads the file of `input` as far as one that does.
pub(super) fn check(input: &Numbered, line: &str, fields: &[Field]) {
    if fits(line, fields) == Some(true) {
        return;
    }
    let Numbered { file, decoding, .. } = input;
    let mut all = Numbered::open(file, 0..file.len, decoding, IF_LONG);
    let (mut line, mut first) = (String::new(), None);
    while all.append(&mut line).is_some() {
        stop_if_cancelled();
        match fits(&line, fields) {
            Some(true) => return,
            Some(false) if first.is_none() => first = Some(shown(trimmed(&line))),
            _ => {}
        }
        line.clear();
    }
    let Some(first) = first else { return };
    let fields = fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
    refuse(
        file,
        format_args!(
            "no record has a key for any of {fields}: the first is {first}. If the keys have other \
             names, give those with `#[serde(rename = \"...\")]`. If a file may lack them all, say \
             `Files::allow_missing_columns`"
        ),
    )
}
