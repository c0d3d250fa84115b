//! Hands a row group's pages to the library, which would allocate whatever size they claim.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::delta::has_likely_counts;
use super::fetch::{Chunk, Fetched};
use super::footer::range_of;
use crate::io::bad_records::refuse;
use crate::io::pinned::Pinned;
use crate::limits::PARQUET_PAGE_BYTES;

pub(super) struct Group<'a> {
    pub(super) file: &'a Pinned,
    pub(super) metadata: &'a ParquetMetaData,
    pub(super) group: &'a RowGroupMetaData,
    /// Those of the columns that are read.
    pub(super) ranges: &'a [Range<u64>],
    pub(super) fetched: &'a Fetched,
}

impl RowGroups for Group<'_> {
    fn num_rows(&self) -> usize {
        self.group.num_rows() as usize
    }

    fn column_chunks(&self, leaf: usize) -> Result<Box<dyn PageIterator>> {
        let column = self.group.column(leaf);
        // The most by which each can shrink anything, rounded up.
        let ratio = match column.compression() {
            Compression::UNCOMPRESSED | Compression::SNAPPY => 32,
            Compression::LZ4 | Compression::LZ4_RAW | Compression::GZIP(_) => 1 << 11,
            Compression::ZSTD(_) => 1 << 15,
            _ => refuse(
                self.file,
                "it is compressed with Brotli or LZO: write it with snappy, zstd, gzip or LZ4",
            ),
        };
        let total = self.ranges.iter().map(|range| range.end - range.start).sum();
        let chunk = Chunk::new(self.file, range_of(self.file, column), total, self.fetched);
        let most = (column.uncompressed_size().max(0) as u64).max(PARQUET_PAGE_BYTES);
        let source = Arc::new(Source { chunk: Arc::new(chunk), ratio, most });
        let inner = SerializedPageReader::new(source, column, self.num_rows(), None)?;
        let leaf = column.column_descr();
        let levels = usize::from(leaf.max_rep_level() > 0) + usize::from(leaf.max_def_level() > 0);
        Ok(Box::new(Once(Some(Pages { inner, values: column.num_values(), levels }))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

#[derive(Clone)]
struct Source {
    chunk: Arc<Chunk>,
    /// How many times its stored size a page may be, and how many bytes.
    ratio: u64,
    most: u64,
}

impl Source {
    /// A page's header begins with three Thrift integers: its type, its size and its stored size.
    fn is_likely_page(&self, start: u64) -> bool {
        let mut rest = &self.chunk.get(start, 18)[..];
        let mut next = || {
            // Thrift's compact integers are postcard's too.
            let (number, after) =
                postcard::take_from_bytes::<i32>(rest.strip_prefix(&[0x15])?).ok()?;
            rest = after;
            u64::try_from(number).ok()
        };
        let (Some(_), Some(size), Some(stored)) = (next(), next(), next()) else { return false };
        size <= self.most && size <= stored.saturating_mul(self.ratio)
    }
}

impl Length for Source {
    fn len(&self) -> u64 {
        self.chunk.range.end
    }
}

impl ChunkReader for Source {
    type T = Header;

    fn get_read(&self, start: u64) -> Result<Header> {
        Ok(Header { source: self.clone(), start, next: start })
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        Ok(self.chunk.get(start, length))
    }
}

/// Checked when it is first read, since the library also asks for one where no header is.
struct Header {
    source: Source,
    start: u64,
    next: u64,
}

impl Read for Header {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.next == self.start && !self.source.is_likely_page(self.start) {
            return Err(io::Error::other(format!("there is no page at byte {}", self.start)));
        }
        let bytes = self.source.chunk.get(self.next, buffer.len());
        self.next += bytes.len() as u64;
        (&bytes[..]).read(buffer)
    }
}

struct Pages {
    inner: SerializedPageReader<Source>,
    /// How many the footer says are still to come.
    values: i64,
    /// How many runs of levels begin a page.
    levels: usize,
}

impl PageReader for Pages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.inner.get_next_page()?;
        let is_likely = match &page {
            Some(Page::DictionaryPage { buf, num_values, .. }) => *num_values as usize <= buf.len(),
            Some(page) => {
                self.values -= i64::from(page.num_values());
                self.values >= 0 && has_likely_counts(page, self.levels)
            }
            None => self.values == 0,
        };
        let unlikely = || ParquetError::General("a column has a wrong count of values".into());
        is_likely.then_some(page).ok_or_else(unlikely)
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.inner.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.inner.at_record_boundary()
    }
}

impl Iterator for Pages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

struct Once(Option<Pages>);

impl Iterator for Once {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for Once {}
