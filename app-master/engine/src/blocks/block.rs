//! One block: a checksum, a count of records, a length if it is compressed, and the records.

use std::borrow::Cow;

use crate::limits::{COMPRESSION_SAMPLE_BYTES, VALUE_BYTES};

/// Three little-endian `u32`s: the checksum of all that follows it, the number of records, and
/// their length before lz4, or 0 if they are stored as they are.
const HEADER_BYTES: usize = 12;

/// A CRC-32 with a seed. With none, eight bytes of 0xff and any zeros after them are their own
/// checksum, and that is what an erased disk may hold.
pub(crate) fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    let mut checksum = crc32fast::Hasher::new_with_initial(u32::from_le_bytes(*b"blok"));
    parts.iter().for_each(|part| checksum.update(part));
    checksum.finalize().to_le_bytes()
}

/// Records on their way into a block.
#[derive(Debug, Default)]
pub(super) struct BlockBuffer {
    bytes: Vec<u8>,
    records: u32,
}

impl BlockBuffer {
    /// Counts one more record, and gives the bytes to append it to.
    #[inline]
    pub(super) fn record(&mut self) -> &mut Vec<u8> {
        self.records += 1;
        &mut self.bytes
    }

    /// Whether it has reached `bytes`. Records of no size count as one byte.
    #[inline]
    pub(super) fn has_reached(&self, bytes: usize) -> bool {
        self.bytes.len().max(self.records as usize) >= bytes
    }

    /// Whether it has no record.
    pub(super) fn is_empty(&self) -> bool {
        self.records == 0
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(super) fn records(&self) -> u32 {
        self.records
    }

    pub(super) fn reserve(&mut self, bytes: usize) {
        self.bytes.reserve_exact(bytes.saturating_sub(self.bytes.len()));
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.records = 0;
    }

    /// The header and the body that store it.
    pub(super) fn seal(&self) -> Result<([u8; HEADER_BYTES], Cow<'_, [u8]>), String> {
        if self.bytes.len() > VALUE_BYTES {
            return Err("a record is larger than 1g when serialized: split it".to_owned());
        }
        let (len, body) = match self.compresses_well() {
            true => (self.bytes.len() as u32, Cow::Owned(lz4_flex::block::compress(&self.bytes))),
            false => (0, Cow::Borrowed(&self.bytes[..])),
        };
        let mut header = [0; HEADER_BYTES];
        header[4..8].copy_from_slice(&self.records.to_le_bytes());
        header[8..].copy_from_slice(&len.to_le_bytes());
        let checksum = checksum(&[&header[4..], &body]);
        header[..4].copy_from_slice(&checksum);
        Ok((header, body))
    }

    /// The most bytes that it takes when it is sealed, if it has any record.
    pub(super) fn sealed_len(&self) -> usize {
        if self.is_empty() { 0 } else { HEADER_BYTES + self.bytes.len() }
    }

    /// lz4 costs more than writing and sending do, unless it saves half.
    fn compresses_well(&self) -> bool {
        let sample = self.bytes[self.bytes.len() / 2..].get(..COMPRESSION_SAMPLE_BYTES);
        sample.is_some_and(|sample| lz4_flex::block::compress(sample).len() * 2 <= sample.len())
    }
}

/// Encoded records whose checksum has been verified.
#[derive(Debug, Default)]
pub struct Block {
    bytes: Vec<u8>,
    start: usize,
    records: u32,
}

impl Block {
    /// Checks and unpacks a block as it was stored.
    pub(super) fn open(bytes: Vec<u8>) -> Result<Self, String> {
        let damaged = || "a block fails its checksum".to_owned();
        let (header, body) = bytes.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
        let field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        if header[..4] != checksum(&[&bytes[4..]]) {
            return Err(damaged());
        }
        let records = field(1);
        match field(2) as usize {
            0 => Ok(Self { bytes, start: HEADER_BYTES, records }),
            // A byte of lz4 stands for 255 at most.
            len if len / 255 > body.len() => Err(damaged()),
            len => match lz4_flex::block::decompress(body, len) {
                Ok(bytes) if bytes.len() == len => Ok(Self { bytes, start: 0, records }),
                _ => Err(damaged()),
            },
        }
    }

    /// How many records it has.
    pub fn records(&self) -> usize {
        self.records as usize
    }

    /// The records, end to end.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::blocks::decoders::stored;

    #[test]
    fn a_block_is_compressed_only_where_that_pays() {
        let noise = (0u32..16_000).flat_map(|n| crc32fast::hash(&n.to_le_bytes()).to_le_bytes());
        for (record, shrinks) in
            [(vec![7; 64_000], true), (noise.collect(), false), (vec![], false)]
        {
            let bytes = stored(&record);
            assert_eq!(bytes.len() < record.len(), shrinks);
            let block = Block::open(bytes).unwrap();
            assert_eq!((block.records(), block.bytes()), (1, &record[..]));
        }
    }

    #[test]
    fn a_blank_stretch_of_disk_is_no_block() {
        for ones in 0..=20 {
            assert!(
                Block::open([vec![0xff; ones], vec![0; 20 - ones]].concat()).is_err(),
                "{ones}"
            );
        }
    }

    #[test]
    fn any_flipped_bit_or_cut_is_noticed() {
        let whole = stored(b"some record");
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            assert!(Block::open(flipped).is_err(), "byte {at}");
            assert!(Block::open(whole[..at].to_vec()).is_err(), "length {at}");
        }
    }
}
