//! Reads and saves in the format that a path's ending names.

use bobbin::{Context, Data, Rdd, Result};

enum Format {
    Csv,
    JsonLines,
    Parquet,
}

fn format_of(path: &str) -> Result<Format> {
    let name = path.trim_end_matches('/').trim_end_matches(".gz").trim_end_matches(".zst");
    match name.rsplit_once('.').map(|(_, ending)| ending.to_lowercase()).as_deref() {
        Some("csv") => Ok(Format::Csv),
        Some("jsonl") => Ok(Format::JsonLines),
        Some("parquet") => Ok(Format::Parquet),
        _ => Err(format!("{path} must end in .csv, .jsonl or .parquet").into()),
    }
}

#[track_caller]
pub(crate) fn read<T: Data>(ctx: &Context, path: &str) -> Result<Rdd<T>> {
    Ok(match format_of(path)? {
        Format::Csv => ctx.csv(path)?,
        Format::JsonLines => ctx.json_lines(path)?,
        Format::Parquet => ctx.parquet(path)?,
    })
}

#[track_caller]
pub(crate) fn save<T: Data>(records: &Rdd<T>, path: &str) -> Result<()> {
    let folder = match path.trim_end_matches('/').rsplit('.').next() {
        Some("gz") => bobbin::Folder::new(path).gzip(),
        Some("zst") => bobbin::Folder::new(path).zstd(),
        _ => path.into(),
    };
    match format_of(path)? {
        Format::Csv => records.save_as_csv(folder)?,
        Format::JsonLines => records.save_as_json_lines(folder)?,
        Format::Parquet => records.save_as_parquet(folder)?,
    }
    Ok(())
}
