//! Saves records with fields in any format, in folders by some of those fields if asked.

use std::io;

use bobbin_engine::{Error, Site, Task};
use serde::Serialize;

use super::Folder;
use super::fields::{Field, Shape, Without, folder_of};
use super::parts::{Layout, Part, Parts};
use crate::{Data, Rdd, Records, spill, stream};

/// A format's settings, which travel to each task.
pub(super) trait Format: Data {
    const LAYOUT: Layout;
    type Writer: Writer;

    /// Begins a file. Its records will lack the fields of `Folder::partition_by`.
    fn begin(&self, part: Part) -> io::Result<Self::Writer>;
}

/// Writes one file.
pub(super) trait Writer {
    fn write(&mut self, record: &impl Serialize) -> io::Result<()>;

    /// Ends it, and finishes its part.
    fn finish(self) -> io::Result<()>;
}

impl<T: Data> Rdd<T> {
    pub(super) fn save_records<F: Format>(
        &self,
        site: Site,
        folder: &Folder,
        format: F,
    ) -> Result<(), Error> {
        let keys = folder.partition_by.clone();
        let left = fields_left(&Shape::of::<T>(), &keys)
            .map_err(|flaw| Error::new(format_args!("{site}: {flaw}")))?;
        let args = (format, keys, left);
        let saved =
            self.save(site, folder, F::LAYOUT, args, |(format, keys, left), all, parts| match keys
                .is_empty()
            {
                true => write_whole(format, all, parts),
                false => write_by_folder(format, keys, *left, all, parts),
            });
        saved.map(drop)
    }
}

/// How many fields the files hold, if `keys` are fit to name folders.
fn fields_left(shape: &Shape, keys: &[String]) -> Result<usize, String> {
    let fields = shape.fields();
    for (at, key) in keys.iter().enumerate() {
        if fields.is_empty() {
            return Err("`partition_by` needs named fields: map the records to a struct".into());
        }
        if !fields.iter().any(|field| field.0.contains(&key.as_str())) {
            let known = fields.iter().map(Field::to_string).collect::<Vec<_>>().join(", ");
            return Err(format!(
                "there is no field `{key}` to partition by: the records have {known}"
            ));
        }
        if keys[..at].contains(key) {
            return Err(format!("`partition_by` names `{key}` twice"));
        }
        if at + 1 == fields.len() {
            return Err("`partition_by` names every field: leave one for the files to hold".into());
        }
    }
    Ok(fields.len() - keys.len())
}

fn task() -> Task {
    Task::current().expect("a sink runs in a task")
}

/// An empty partition leaves no file, but for the first: so even no records have their columns.
fn write_whole<T, F: Format>(format: &F, mut records: Records<T>, parts: &Parts) -> io::Result<()>
where
    T: Serialize,
{
    let mut slice = records.next_slice();
    if slice.is_none() && task().partition() > 0 {
        return Ok(());
    }
    let mut writer = format.begin(parts.create("")?)?;
    while let Some(some) = slice {
        some.iter().try_for_each(|record| writer.write(record))?;
        slice = records.next_slice();
    }
    writer.finish()
}

/// The records are put in the order of their folders, on disk if need be. So one file is open at a
/// time, however many keys there are.
fn write_by_folder<T: Data, F: Format>(
    format: &F,
    names: &[String],
    left: usize,
    records: Records<T>,
    parts: &Parts,
) -> io::Result<()> {
    let keys = names.to_vec();
    let placed = stream::of(records.map(move |record| match folder_of(&record, &keys) {
        Ok(folder) => (folder, record),
        Err(flaw) => flaw.refuse_save(),
    }));
    let sorted = spill::sort(&task(), placed, |one, other| one.0.cmp(&other.0));
    let mut sorted = Records::new(sorted).peekable();
    while let Some(folder) = sorted.peek().map(|(folder, _)| folder.clone()) {
        task().stop_if_cancelled();
        let mut writer = format.begin(parts.create(&folder)?)?;
        while let Some((_, record)) = &sorted.next_if(|(next, _)| *next == folder) {
            writer.write(&Without { record, names, left })?;
        }
        writer.finish()?;
    }
    Ok(())
}
