//! Records as bytes.

use std::any::type_name;

use bobbin_engine::{Block, Error, fail};
use postcard::ser_flavors::Flavor;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// postcard's own flavours take their vector by value.
struct Append<'a>(&'a mut Vec<u8>);

impl Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        // Most are short integers, for which a call to copy them costs more than the copying.
        match *bytes {
            [a] => self.0.push(a),
            [a, b] => self.0.extend_from_slice(&[a, b]),
            [a, b, c] => self.0.extend_from_slice(&[a, b, c]),
            [a, b, c, d] => self.0.extend_from_slice(&[a, b, c, d]),
            _ => self.0.extend_from_slice(bytes),
        }
        Ok(())
    }

    #[inline]
    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

#[inline]
pub(crate) fn try_encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), Error> {
    postcard::serialize_with_flavor(value, Append(out))
        .map_err(|cause| unfit(type_name::<T>(), "encoded", &cause))
}

/// Appends a record, or fails the task.
#[inline]
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) {
    try_encode(value, out).unwrap_or_else(|error| fail(error));
}

/// A value's bytes, or fails the task.
pub(crate) fn encoded<T: Serialize + ?Sized>(value: &T) -> bytes::Bytes {
    let mut out = Vec::new();
    encode(value, &mut out);
    out.into()
}

/// Takes one value off the front of `bytes`.
#[inline]
pub(crate) fn take<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, Error> {
    let (value, rest) = postcard::take_from_bytes(bytes)
        .map_err(|cause| unfit(type_name::<T>(), "decoded", &cause))?;
    *bytes = rest;
    Ok(value)
}

/// The one value that `bytes` hold.
#[inline]
pub(crate) fn try_decode<T: DeserializeOwned>(mut bytes: &[u8]) -> Result<T, Error> {
    let value = take(&mut bytes)?;
    ensure_spent::<T>(bytes).map(|()| value)
}

/// The same, or fails the task.
#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> T {
    try_decode(bytes).unwrap_or_else(|error| fail(error))
}

/// The `count` records that `bytes` hold. None is given out unless all fit exactly, since a type
/// that leaves out a field shifts the ones after it.
pub(crate) fn try_decode_all<T: DeserializeOwned>(
    bytes: &[u8],
    count: usize,
) -> Result<Vec<T>, Error> {
    let mut records = Vec::with_capacity(count.min(bytes.len()));
    let mut input = postcard::Deserializer::from_bytes(bytes);
    let read = (0..count).try_for_each(|_| T::deserialize(&mut input).map(|it| records.push(it)));
    let rest = read.and_then(|()| input.finalize());
    let rest = rest.map_err(|cause| unfit(type_name::<T>(), "decoded", &cause))?;
    ensure_spent::<T>(rest).map(|()| records)
}

/// A block's records, or fails the task.
pub(crate) fn decode_block<T: DeserializeOwned>(block: &Block) -> Vec<T> {
    try_decode_all(block.bytes(), block.records()).unwrap_or_else(|error| fail(error))
}

#[inline]
fn ensure_spent<T>(rest: &[u8]) -> Result<(), Error> {
    match rest {
        [] => Ok(()),
        _ => Err(left_over::<T>()),
    }
}

/// Says that a type reads back other bytes than it wrote.
pub(crate) fn left_over<T>() -> Error {
    unfit(type_name::<T>(), "decoded", &"bytes are left over")
}

#[cold]
fn unfit(name: &str, verb: &str, cause: &dyn std::fmt::Display) -> Error {
    Error::new(format_args!(
        "a `{name}` can't be {verb} ({cause}). Records travel without field names, so serde's \
         `untagged`, `tag`, `flatten` and `skip_serializing_if`, and `serde_json::Value`, don't \
         work: map it to a plain struct or enum first"
    ))
}
