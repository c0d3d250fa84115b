//! Every bound of the typed library, named once.

use std::time::Duration;

/// The most records that an operator puts in one batch.
pub(crate) const BATCH_RECORDS: usize = 1024;
/// A batch ends early once its records have taken this much of the heap,
pub(crate) const BATCH_BYTES: isize = 256 << 10;
/// which is looked at after at most this many.
pub(crate) const BATCH_STEP: usize = 64;
/// A `.with` value larger than this draws a warning.
pub(crate) const WITH_BYTES: usize = 1 << 20;

/// A table of more keys than this is taken to have outgrown the processor's cache,
pub(crate) const CACHED_TABLE_KEYS: usize = 4096;
/// and memory is then asked for so many keys before it is needed.
pub(crate) const LOOKAHEAD_KEYS: usize = 20;

/// A table that is sized before its keys come takes at most this,
pub(crate) const GUESSED_TABLE_BYTES: usize = 64 << 20;
/// and at most one of so many parts of its slot's memory.
pub(crate) const GUESSED_TABLE_PARTS: usize = 32;

/// A sort moves values of up to this size, if they own no memory. It leaves others encoded.
pub(crate) const MOVED_VALUE_BYTES: usize = 32;

/// Into how many runs a table or a join spills.
pub(crate) const SPILL_FANOUT: usize = 32;
/// How many sorted runs are merged at once.
pub(crate) const MERGE_FANIN: usize = 64;
/// How often a join divides its input before it concludes that hashing can't.
pub(crate) const JOIN_LEVELS: u64 = 3;
/// How many keys are sampled for each partition of a range partitioner,
pub(crate) const RANGE_SAMPLES: usize = 200;
/// and at most in all.
pub(crate) const RANGE_SAMPLES_MOST: usize = 1_000_000;

/// The most bytes of a file that one partition reads, if the file can be divided.
pub(crate) const SPLIT_BYTES: u64 = 64 << 20;
/// How many partitions a file source has at least, unless told.
pub(crate) const LEAST_FILE_PARTITIONS: usize = 2;
/// How many text files have a partition each, as in Spark, before small ones share.
pub(crate) const UNPACKED_FILES: usize = 1000;
/// What opening a file costs, in bytes read.
pub(crate) const OPEN_COST_BYTES: u64 = 16 << 10;
/// How much of a file's beginning and of its end identify it.
pub(crate) const IDENTITY_BYTES: u64 = 4 << 10;
/// How much of a file is read or written at once.
pub(crate) const FILE_BUFFER_BYTES: usize = 128 << 10;
/// The most records in a frame of an object file. It is part of the format.
pub(crate) const OBJECT_FRAME_RECORDS: usize = 1024;
/// The longest line, unless told.
pub(crate) const LINE_BYTES: usize = 16 << 20;
/// The most fields in a row of CSV.
pub(crate) const CSV_FIELDS: usize = 1 << 20;
/// How much of a split's end is looked at first, to learn whether it ends between quotes.
pub(crate) const CSV_TAIL_BYTES: u64 = 64 << 10;
/// How many lines are searched for a header that is not where it should be, to say where it is.
pub(crate) const CSV_TITLE_LINES: u64 = 50;
/// How deep a JSON value may be nested, where a record's type follows it.
pub(crate) const JSON_DEPTH: usize = 128;
/// How many skipped records of each split of a file are logged.
pub(crate) const LOGGED_BAD_RECORDS: usize = 5;
/// How much of a value or a header a message repeats.
pub(crate) const SHOWN_CHARS: usize = 300;
/// How much is read of a `_SUCCESS`, which another program may have written.
pub(crate) const MARK_BYTES: u64 = 256;
/// How often a save lists its folder to see that `_SUCCESS` agrees with other saves' marks.
pub(crate) const SUCCESS_LOOKS: usize = 20;
/// How old the hidden folder of another partitioned save must be to count as a killed job's.
pub(crate) const ABANDONED_SAVE: Duration = Duration::from_secs(7 * 24 * 3600);
/// The most patterns that the braces of one path may stand for.
pub(crate) const PATTERNS: usize = 100_000;
/// How much of a piped command's stderr an error repeats.
pub(crate) const PIPE_STDERR_BYTES: usize = 2 << 10;

#[cfg(feature = "parquet")]
pub(crate) use self::parquet::*;

#[cfg(feature = "parquet")]
mod parquet {
    /// How much of a Parquet file's end is read in the hope that its footer is within.
    pub(crate) const PARQUET_TAIL_BYTES: u64 = 256 << 10;
    /// The largest footer.
    pub(crate) const PARQUET_FOOTER_BYTES: u64 = 256 << 20;
    /// How much of a file's columns a task holds as they are stored, beside a page of each.
    pub(crate) const PARQUET_READ_BYTES: u64 = 32 << 20;
    /// The most that is read between two columns to save a request.
    pub(crate) const PARQUET_GAP_BYTES: u64 = 256 << 10;
    /// The largest page that is believed though the footer says that its whole column is smaller.
    pub(crate) const PARQUET_PAGE_BYTES: u64 = 16 << 20;
    /// The most rows that are decoded or encoded at once,
    pub(crate) const PARQUET_BATCH_ROWS: usize = 2048;
    /// and about the most bytes.
    pub(crate) const PARQUET_BATCH_BYTES: usize = 2 << 20;
    /// The memory at which a row group that is being saved ends.
    pub(crate) const PARQUET_GROUP_BYTES: usize = 32 << 20;
}

#[cfg(feature = "s3")]
pub(crate) use s3::*;

#[cfg(feature = "s3")]
mod s3 {
    use super::Duration;

    /// How many threads of a process move its bytes to and from S3.
    pub(crate) const S3_THREADS: usize = 2;
    /// How many requests a driver makes at once.
    pub(crate) const S3_REQUESTS: usize = 32;
    /// How long a request may take to be sent and answered, and an answer may then stall.
    pub(crate) const S3_SILENCE: Duration = Duration::from_secs(60);
    /// How often a request is repeated that finds the server busy, failing or out of reach,
    pub(crate) const S3_RETRIES: usize = 10;
    /// within how long,
    pub(crate) const S3_RETRY_TIME: Duration = Duration::from_secs(120);
    /// and with pauses that grow to this.
    pub(crate) const S3_LONGEST_PAUSE: Duration = Duration::from_secs(4);
    /// How often all that begins again after a connection has broken with no progress.
    pub(crate) const S3_BREAKS: usize = 3;
    /// How soon a task that waits for S3 notices that it is cancelled.
    pub(crate) const S3_CANCEL_LAG: Duration = Duration::from_millis(100);
    /// How long a failed task tries to abort its upload.
    pub(crate) const S3_ABORT_TIME: Duration = Duration::from_secs(2);
    /// How much is first asked for past the end of a split, to finish its last record.
    pub(crate) const S3_OVERRUN_BYTES: u64 = 64 << 10;
    /// The size of an upload's first pieces. A file being written holds two.
    pub(crate) const S3_PIECE_BYTES: usize = 8 << 20;
    /// The most pieces that S3 allows an upload.
    pub(crate) const S3_PIECES: usize = 10_000;
    /// The largest record of an upload that is read.
    pub(crate) const S3_RECORD_BYTES: u64 = 8 << 10;
}
