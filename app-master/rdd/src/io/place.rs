//! What a path names, and what the names within a folder mean in any kind of storage.

use std::io;
use std::path::Path;

/// With a save's token after it, this lies in each folder whose files the save is replacing one by
/// one.
pub(super) const UNFINISHED: &str = "_bobbin-unfinished-";
/// What makes a path a glob.
pub(super) const WILD: [char; 4] = ['*', '?', '[', '{'];

pub(super) enum Place<'a> {
    Disk(&'a Path),
    /// A whole URL.
    S3(&'a str),
}

impl<'a> Place<'a> {
    /// An unknown kind of URL is refused, since it would pass for a relative path.
    pub(super) fn of(path: &'a Path) -> io::Result<Self> {
        let text = path.to_str().unwrap_or_default();
        match text.split_once("://") {
            Some(("file", path)) => Ok(Self::Disk(Path::new(path))),
            Some(("s3" | "s3a", _)) => Ok(Self::S3(text)),
            Some((scheme, _)) if !scheme.contains('/') => Err(io::Error::other(format!(
                "{scheme}:// is not supported: use s3://, or a folder that every node has mounted"
            ))),
            _ => match mistyped_scheme(text) {
                Some(scheme) => Err(io::Error::other(format!(
                    "a URL has two slashes after its colon, as in s3://BUCKET/KEY. For a folder on \
                     a disk whose name begins with `{scheme}:`, write ./{text}"
                ))),
                None => Ok(Self::Disk(path)),
            },
        }
    }
}

/// The scheme of what is nearly a URL, such as `s3:/data` or `s3:data`.
fn mistyped_scheme(path: &str) -> Option<&str> {
    let (scheme, rest) = path.split_once(':')?;
    let is_s3 = ["s3", "s3a"].iter().any(|known| scheme.eq_ignore_ascii_case(known));
    let is_word = !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (is_s3 || is_word && rest.starts_with('/')).then_some(scheme)
}

/// The token of the save that a file of this name is the mark of, if it is one.
pub(super) fn marker(name: &str) -> Option<&str> {
    name.strip_prefix(UNFINISHED)
}

/// Whether a read of its folder passes over `name`. As in Spark, `_key=value` is data.
pub(super) fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || name.starts_with('_') && !name.contains('=')
}

/// Whether a glob for one name spells out that it wants hidden ones.
pub(super) fn wants_hidden(glob: &str) -> bool {
    glob.starts_with(['.', '_'])
}

/// Sorts the names in a folder, so that `part-100000` follows `part-99999`, and `part-00007-10`
/// follows `part-00007` and `part-00007-9`.
pub(super) fn order(name: &str) -> impl Ord + use<> {
    let part = name.strip_prefix("part-").map(|rest| {
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        (digits, rest[..digits].to_owned(), rest.len())
    });
    (part, name.to_owned())
}

/// Why a folder that has the mark [`UNFINISHED`] is not read.
pub(super) fn unfinished(folder: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "a save is replacing the files in {folder}, or was cut off while it did, so they may be \
         too few or a mix of old and new. Wait for it, or run it again with \
         `Folder::new(path).overwrite()`. To read them as they are, delete {UNFINISHED}* there"
    ))
}

#[test]
fn what_is_nearly_a_url_is_no_path() {
    let is_path = |text| matches!(Place::of(Path::new(text)), Ok(Place::Disk(_)));
    assert_eq!(
        ["s3:/data/a", "s3:data", "S3A:/data", "hdfs:/a", "file:/a"].map(is_path),
        [false; 5]
    );
    assert_eq!(["./s3:/data", "/s3:/data", "s3", "12:30/a", "a:b"].map(is_path), [true; 5]);
}

#[test]
fn parts_are_in_the_order_of_their_numbers() {
    let names = ["z", "part-00007.csv", "part-00007-9.csv", "part-00007-10.csv", "part-99999.csv"];
    assert!(names.into_iter().chain(["part-100000.csv"]).is_sorted_by_key(order));
}
