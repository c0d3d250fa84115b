//! The end of a file, which has its schema and says where its row groups are.

use std::fmt::Display;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use arrow_schema::Field;
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::basic::{LogicalType, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    ColumnChunkMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy, RowGroupMetaData,
};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::fetch::Fetched;
use crate::io::bad_records::refuse;
use crate::io::pinned::Pinned;
use crate::limits::{PARQUET_FOOTER_BYTES, PARQUET_TAIL_BYTES};

pub(super) fn damaged(file: &Pinned, cause: impl Display) -> ! {
    refuse(file, format_args!("it is not a whole, undamaged Parquet file ({cause})"))
}

/// Runs the library on a file's bytes, some of which make it panic.
pub(super) fn decoding<T, E: Display>(file: &Pinned, work: impl FnOnce() -> Result<T, E>) -> T {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(value)) => value,
        Ok(Err(cause)) => {
            let cause = cause.to_string();
            let cause = cause.rsplit("error: ").next().unwrap_or_default();
            damaged(file, cause.trim_start_matches("External: "))
        }
        Err(panic) if panic.is::<String>() || panic.is::<&str>() => {
            damaged(file, "its parts contradict each other")
        }
        Err(failure) => resume_unwind(failure),
    }
}

pub(super) struct Footer {
    pub(super) metadata: ParquetMetaData,
    /// The file's, with its [`Mark`]s.
    pub(super) schema: SchemaDescriptor,
}

impl Footer {
    /// With the bytes that came with it, which in a small file are all.
    pub(super) fn read(file: &Pinned) -> (Self, Fetched) {
        let mut tail = Fetched::one(file, file.len.saturating_sub(PARQUET_TAIL_BYTES)..file.len);
        let last = tail.get(file.len.saturating_sub(8)..file.len).unwrap_or_default();
        let length = match *last {
            [a, b, c, d, b'P', b'A', b'R', b'1'] => u64::from(u32::from_le_bytes([a, b, c, d])),
            [.., b'P', b'A', b'R', b'E'] => refuse(file, "it is encrypted, which is not supported"),
            _ => refuse(
                file,
                "it does not end as a Parquet file does. It is cut short, still being written, or \
                 of another format: a glob such as `*.parquet` leaves other files out",
            ),
        };
        if length + 12 > file.len || length > PARQUET_FOOTER_BYTES {
            damaged(file, format_args!("its footer claims {length} bytes"));
        }
        let range = file.len - 8 - length..file.len - 8;
        let bytes = tail.get(range.clone()).unwrap_or_else(|| {
            tail = Fetched::default();
            super::fetch::read(file, range)
        });
        let footer = decoding(file, || {
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let metadata =
                ParquetMetaDataReader::decode_metadata_with_options(&bytes, Some(&options))?;
            let root = marked(&metadata.file_metadata().schema_descr().root_schema_ptr())?;
            Ok::<_, ParquetError>(Self { metadata, schema: SchemaDescriptor::new(root) })
        });
        (footer, tail)
    }

    /// The row groups whose middles are in `split`, each with the number of rows before it.
    pub(super) fn groups_in(&self, file: &Pinned, split: &Range<u64>) -> Vec<(usize, u64)> {
        let (mut groups, mut before) = (Vec::new(), 0_u64);
        for (at, group) in self.metadata.row_groups().iter().enumerate() {
            let values = group.columns().iter().map(ColumnChunkMetaData::num_values).min();
            if !(0..=values.unwrap_or(0)).contains(&group.num_rows()) {
                damaged(file, "a row group has more rows than values");
            }
            if group.num_rows() > 0 && split.contains(&middle(file, group)) {
                groups.push((at, before));
            }
            before = before.saturating_add(group.num_rows() as u64);
        }
        if i64::try_from(before) != Ok(self.metadata.file_metadata().num_rows()) {
            damaged(file, "its row groups do not add up to its number of rows");
        }
        groups
    }
}

fn middle(file: &Pinned, group: &RowGroupMetaData) -> u64 {
    let ranges = || group.columns().iter().map(|chunk| range_of(file, chunk));
    let start = ranges().map(|range| range.start).min().unwrap_or(0);
    start.midpoint(ranges().map(|range| range.end).max().unwrap_or(0))
}

pub(super) fn range_of(file: &Pinned, chunk: &ColumnChunkMetaData) -> Range<u64> {
    if let Some(other) = chunk.file_path() {
        refuse(file, format_args!("it only describes other files, such as {other:?}: read those"));
    }
    let start = chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset());
    match (u64::try_from(start), u64::try_from(chunk.compressed_size())) {
        (Ok(start), Ok(length)) if start + length < file.len => start..start + length,
        _ => damaged(file, format_args!("the column {} lies outside it", chunk.column_path())),
    }
}

/// What a column of fixed-size bytes stands for. A field's id is all that reaches its Arrow field.
#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// The library would make it 64 bits of one unit, and lose either range or nanoseconds.
    Int96 = -96,
    Uuid = -128,
}

impl Mark {
    pub(super) fn of(field: &Field) -> Option<Self> {
        let id: i32 = field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()?;
        [Self::Int96, Self::Uuid].into_iter().find(|mark| *mark as i32 == id)
    }
}

fn marked(of: &TypePtr) -> Result<TypePtr, ParquetError> {
    let info = of.get_basic_info();
    let (mark, length) = match &**of {
        Type::GroupType { basic_info, fields } => {
            let fields = fields.iter().map(marked).collect::<Result<_, _>>()?;
            return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
        }
        _ if of.get_physical_type() == Physical::INT96 => (Mark::Int96, 12),
        _ if info.logical_type_ref() == Some(&LogicalType::Uuid) => (Mark::Uuid, 16),
        _ => return Ok(of.clone()),
    };
    let bytes = Type::primitive_type_builder(of.name(), Physical::FIXED_LEN_BYTE_ARRAY)
        .with_repetition(info.repetition())
        .with_length(length)
        .with_id(Some(mark as i32));
    bytes.build().map(Arc::new)
}
