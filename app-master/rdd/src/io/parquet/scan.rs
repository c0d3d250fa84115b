//! Decodes the wanted columns of a split's row groups, a batch at a time.

use std::collections::VecDeque;
use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch, new_empty_array};
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::arrow::{
    FieldLevels, ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema_by_columns,
};

use super::column::{Child, wanted};
use super::fetch::Fetched;
use super::footer::{Footer, damaged, decoding, range_of};
use super::pages::Group;
use super::types::{Member, Type};
use crate::io::bad_records::refuse;
use crate::io::fields::{Flaw, FolderFields};
use crate::io::pinned::Pinned;
use crate::limits::{PARQUET_BATCH_BYTES, PARQUET_BATCH_ROWS, PARQUET_PAGE_BYTES};
use crate::stream::stop_if_cancelled;

/// Decoded rows.
#[derive(Default)]
pub(super) struct Rows {
    pub(super) children: Vec<Child>,
    pub(super) count: usize,
    /// How many the file has before these.
    pub(super) before: u64,
}

pub(super) struct Scan {
    pub(super) file: Pinned,
    /// Those that stand for no column of the file.
    pub(super) folders: FolderFields,
    footer: Footer,
    /// For each column of the file that is read: its place among those, its key and its type.
    roots: Vec<(usize, String, Type)>,
    leaves: Vec<usize>,
    levels: FieldLevels,
    lenient: bool,
    fetched: Fetched,
    /// Those not begun, each with the number of rows before it.
    groups: VecDeque<(usize, u64)>,
    reader: Option<ParquetRecordBatchReader>,
    /// What is left of the row group that has been begun.
    rows: Range<u64>,
}

impl Scan {
    /// If `lenient`, a field may have no column.
    pub(super) fn open(
        file: Pinned,
        split: &Range<u64>,
        of: &Type,
        mut folders: FolderFields,
        lenient: bool,
    ) -> Self {
        let (footer, fetched) = Footer::read(&file);
        let unfit = |flaw: Flaw| -> ! { refuse(&file, super::in_columns(&flaw)) };
        let schema = &footer.schema;
        let names: Vec<_> = schema.root_schema().get_fields().iter().map(|at| at.name()).collect();
        let in_folder = |member: &Member| folders.names().any(|name| name == member.field.name());
        let found = wanted(of, &names, &|member| lenient || in_folder(member));
        let mut found = found.unwrap_or_else(|flaw| unfit(flaw));
        if found.is_empty() && folders.names().next().is_none() {
            // Leniency would make every record of nothing.
            wanted(of, &names, &|_| false).unwrap_or_else(|flaw| unfit(flaw));
        }
        found.iter().for_each(|(_, key, _)| folders.remove(key));
        found.sort_by_key(|(at, ..)| *at);

        // An empty batch shows whether the types fit, and which fields of structs they take.
        let (mut roots, mut leaves) = (Vec::new(), Vec::new());
        for (root, key, of) in found {
            let mask = ProjectionMask::roots(schema, [root]);
            let arrow = decoding(&file, || parquet_to_arrow_schema_by_columns(schema, mask, None));
            let [field] = &arrow.fields()[..] else { damaged(&file, "a column has no type") };
            let empty =
                decoding(&file, || Ok::<ArrayRef, Flaw>(new_empty_array(field.data_type())));
            let child = Child::bind((root, key.clone(), of), field, &empty, lenient);
            let mut read = Vec::new();
            child
                .unwrap_or_else(|flaw| unfit(flaw))
                .column
                .mark_leaves(field.data_type(), &mut read);
            let own =
                (0..schema.num_columns()).filter(|at| schema.get_column_root_idx(*at) == root);
            leaves.extend(own.zip(read).filter_map(|(leaf, read)| read.then_some(leaf)));
            roots.push((roots.len(), key, of.clone()));
        }
        let mask = ProjectionMask::leaves(schema, leaves.iter().copied());
        let levels = decoding(&file, || parquet_to_arrow_field_levels(schema, mask, None));
        let (groups, reader, rows) = (footer.groups_in(&file, split).into(), None, 0..0);
        Self {
            file,
            folders,
            footer,
            roots,
            leaves,
            levels,
            lenient,
            fetched,
            groups,
            reader,
            rows,
        }
    }

    fn ranges(&self, group: usize) -> Vec<Range<u64>> {
        let group = self.footer.metadata.row_group(group);
        self.leaves.iter().map(|leaf| range_of(&self.file, group.column(*leaf))).collect()
    }

    /// How many of a row group's rows are decoded at once, by their mean size.
    fn batch_rows(&self, group: usize) -> usize {
        let group = self.footer.metadata.row_group(group);
        let size = |leaf: &usize| {
            let (chunk, width) =
                (group.column(*leaf), self.footer.schema.column(*leaf).type_length());
            if i64::from(width) > PARQUET_PAGE_BYTES as i64 {
                damaged(&self.file, format_args!("a column's values claim {width} bytes each"));
            }
            // A dictionary or a run hides the size of repeated values.
            let plain = chunk.unencoded_byte_array_data_bytes().unwrap_or(0);
            let fixed = chunk.num_values().saturating_mul(width.max(8).into());
            chunk.uncompressed_size().max(plain).max(fixed) as f64
        };
        let row = self.leaves.iter().map(size).sum::<f64>() / group.num_rows() as f64;
        ((PARQUET_BATCH_BYTES as f64 / row) as usize).clamp(1, PARQUET_BATCH_ROWS)
    }

    fn begin_group(&mut self) -> Option<()> {
        self.reader = None;
        let &(at, before) = self.groups.front()?;
        let ranges = self.ranges(at);
        if ranges.iter().any(|range| self.fetched.get(range.clone()).is_none()) {
            self.fetched = Fetched::default();
            let ahead = self.groups.iter().map(|(at, _)| self.ranges(*at));
            self.fetched = Fetched::ahead(&self.file, ahead);
        }
        self.groups.pop_front();
        let (file, metadata, fetched) = (&self.file, &self.footer.metadata, &self.fetched);
        let group =
            Group { file, metadata, group: metadata.row_group(at), ranges: &ranges, fetched };
        self.rows = before..before + group.group.num_rows() as u64;
        let rows = self.batch_rows(at);
        let open =
            || ParquetRecordBatchReader::try_new_with_row_groups(&self.levels, &group, rows, None);
        self.reader = (!ranges.is_empty()).then(|| decoding(file, open));
        Some(())
    }

    pub(super) fn next(&mut self) -> Option<Rows> {
        stop_if_cancelled();
        if self.rows.is_empty() {
            self.begin_group()?;
        }
        let (before, left) = (self.rows.start, self.rows.end - self.rows.start);
        let (count, children) = match &mut self.reader {
            None => (left.min(PARQUET_BATCH_ROWS as u64), Vec::new()),
            Some(reader) => {
                let mut next = || decoding(&self.file, || reader.next().transpose());
                let batch = next().filter(|batch| match batch.num_rows() as u64 {
                    all if all == left => next().is_none(),
                    some => (1..left).contains(&some),
                });
                let batch = batch.unwrap_or_else(|| {
                    damaged(&self.file, "a row group has a wrong count of rows")
                });
                (batch.num_rows() as u64, self.bind(&batch))
            }
        };
        self.rows.start += count;
        Some(Rows { children, count: count as usize, before })
    }

    fn bind(&self, batch: &RecordBatch) -> Vec<Child> {
        let child = |(at, key, of): &(usize, String, Type)| {
            let field = batch.schema_ref().field(*at);
            Child::bind((*at, key.clone(), of), field, batch.column(*at), self.lenient)
        };
        decoding(&self.file, || self.roots.iter().map(child).collect::<Result<_, _>>())
    }
}
