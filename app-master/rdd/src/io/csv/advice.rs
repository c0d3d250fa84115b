//! Looks for the cause when a file's first row is not the header.

use super::Source;
use super::columns::{Columns, Mismatch};
use super::rows::Rows;
use super::syntax::{Row, Syntax};
use crate::io::bad_records::refuse;
use crate::io::fields::{FolderFields, Shape, shown};
use crate::limits::CSV_TITLE_LINES;

/// Fails for the row that `rows` took for the header.
pub(super) fn refuse_header(source: &Source, shape: &Shape, rows: &Rows, flaw: &Mismatch) -> ! {
    let (line, header) = (rows.place.line, shown(&rows.row.text));
    let cure = find_header(source, shape, rows).unwrap_or_else(|| flaw.cure.to_owned());
    let (why, stop) = (&flaw.why, if cure.is_empty() { "" } else { ". " });
    refuse(
        &rows.input.file,
        format_args!("line {line} is read as the header, {header}, but {why}{stop}{cure}"),
    )
}

/// The options under which one of the first lines would be a better header.
fn find_header(source: &Source, shape: &Shape, taken: &Rows) -> Option<String> {
    let (file, own) = (&taken.input.file, taken.syntax);
    let fit = |row: &Row| match shape {
        Shape::Struct(fields) => {
            let names: Vec<_> = row.fields().collect();
            fields.iter().filter(|field| !matches!(field.find(fields, &names), Ok(None))).count()
        }
        _ => Columns::under(row, source, shape, FolderFields::default()).map_or(0, |_| row.len()),
    };
    // Any record may pass for the header of a type without names, so lower lines count only if the
    // first is like a title.
    let titled = matches!(shape, Shape::Struct(_))
        || *shape != Shape::Single && taken.row.fields().skip(1).all(|name| name.trim().is_empty());
    let (mut rows, mut best) = (Rows::at_top(source, file, file.len), (fit(&taken.row), None));
    for line in 1..=CSV_TITLE_LINES {
        if rows.next_line().is_none() {
            break;
        }
        let separators = [own.separator, b',', b';', b'\t', b'|'];
        for separator in separators.into_iter().filter(|_| titled || line == taken.place.line) {
            let split = rows.row.split(Syntax { separator, ..own }).is_ok() && !rows.row.is_blank();
            if split && fit(&rows.row) > best.0 {
                best = (fit(&rows.row), Some((line, separator)));
            }
        }
    }
    let Some((line, separator)) = best.1 else {
        return taken.row.text.contains('\0').then(|| {
            "It holds zero bytes. If it is UTF-16, say `.encoding(\"utf-16le\")`. If it is a \
             workbook, save it as CSV"
                .to_owned()
        });
    };
    let (skip, letter) = (line - 1, char::from(separator));
    Some(match (line == taken.place.line, separator == own.separator) {
        (true, _) => format!(
            "Its separator seems to be {letter:?}: say `Files::new(path).separator({letter:?})`"
        ),
        (false, true) => {
            format!("The header seems to be line {line}: say `Files::new(path).skip_lines({skip})`")
        }
        (false, false) => format!(
            "The header seems to be line {line}, and the separator {letter:?}: say \
             `Files::new(path).skip_lines({skip}).separator({letter:?})`"
        ),
    })
}
