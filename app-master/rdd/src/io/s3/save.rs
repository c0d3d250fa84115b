//! The driver's side of a save to S3: it completes the accepted uploads, and aborts all others.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};

use object_store::multipart::{MultipartStore, PartId};
use object_store::path::Path as Key;
use object_store::{GetOptions, ObjectStore};

use super::bucket::{Bucket, ask, for_all, key, optional, wait};
use super::listing::{folders, only_files};
use super::upload::{ORIGIN, RECORDS, abort, parse_record};
use crate::io::claim::Claim;
use crate::io::commit::{Pending, Published};
use crate::io::parts::{Outlet, Written};
use crate::io::replace::{self, Shelf};
use crate::limits::S3_RECORD_BYTES;

pub(in crate::io) fn begin_save(url: &str, claim: Claim) -> io::Result<Box<dyn Pending>> {
    let (bucket, path) = Bucket::of(url)?;
    if path.is_empty() {
        return Err(io::Error::other("that is a whole bucket: name a folder in it"));
    }
    let token = format!("{:016x}", RandomState::new().hash_one(url));
    let folder = Prefix { bucket, key: key(path)?, token };
    replace::check(&folder, &claim, &folder.names()?)?;
    if wait(folder.bucket.head(&folder.key))?.is_some_and(|object| object.size > 0) {
        return Err(io::Error::other("it exists, and is not a folder"));
    }
    Ok(Box::new(S3Save { folder, claim, is_swept: false }))
}

struct S3Save {
    folder: Prefix,
    claim: Claim,
    is_swept: bool,
}

/// What the ids of a save's files begin with.
fn ids_of(token: &str) -> String {
    format!("{token}-")
}

impl Pending for S3Save {
    fn outlet(&self) -> Outlet {
        Outlet::S3 { url: self.folder.url(), token: ids_of(&self.folder.token) }
    }

    fn publish(&mut self, written: &[Written]) -> io::Result<Published> {
        let Self { folder, claim, .. } = &*self;
        let unfinished = replace::replace(folder, claim, &folder.token, written)?;
        // Other saves' uploads go too, killed or not, unless they are to other partitions.
        let (own, replaced) = (ids_of(&folder.token), replace::scope(claim, written));
        let swept = folder.abort("", written, |id, name| id.starts_with(&own) || replaced(name));
        // The save has succeeded, whatever stays.
        self.is_swept = swept.is_ok();
        Ok(Published { path: self.folder.url().into(), unfinished })
    }
}

impl Drop for S3Save {
    fn drop(&mut self) {
        if !self.is_swept
            && let Err(cause) = self.folder.stop(&self.folder.token)
        {
            let url = self.folder.url();
            eprintln!("warning: uploads to {url} stay open until the next save there: {cause}");
        }
    }
}

/// A folder in a bucket.
struct Prefix {
    bucket: Bucket,
    key: Key,
    /// Of the save to it.
    token: String,
}

impl Prefix {
    fn url(&self) -> String {
        format!("{}/{}", self.bucket.url, self.key)
    }

    fn key_of(&self, name: &str) -> io::Result<Key> {
        key(&format!("{}/{name}", self.key))
    }

    /// The records of the uploads whose ids begin so.
    fn records(&self, ids: &str) -> io::Result<Vec<Key>> {
        let listed = self.bucket.list(&format!("{}/{RECORDS}/{ids}", self.key))?;
        Ok(listed.into_iter().map(|record| record.location).collect())
    }

    /// Of those uploads, aborts the ones that `goes` picks by id and name. It removes their records,
    /// and those of the `placed`.
    fn abort(
        &self,
        ids: &str,
        placed: &[Written],
        goes: impl Fn(&str, &str) -> bool,
    ) -> io::Result<()> {
        let (bucket, records) = (&self.bucket, self.records(ids)?);
        let placed: BTreeSet<_> = placed.iter().map(|file| file.id.as_str()).collect();
        let settled = for_all(&records, async |record| {
            let id = record.filename().unwrap_or_default();
            if placed.contains(id) {
                return Ok(Some(record.clone()));
            }
            let text = optional(bucket.get(record, S3_RECORD_BYTES).await)?.unwrap_or_default();
            let Some((upload, name)) = parse_record(&text).filter(|(_, name)| goes(id, name))
            else {
                return Ok(None);
            };
            abort(bucket, &self.key_of(name)?, upload).await.map(|()| Some(record.clone()))
        })?;
        wait(bucket.delete(&Vec::from_iter(settled.into_iter().flatten())))
    }

    async fn complete(&self, file: &Written) -> io::Result<()> {
        let (store, key) = (&self.bucket.store, self.key_of(&file.name)?);
        let (upload, tags) = file.receipt.split_first().expect("an upload gives its id");
        let pieces = || tags.iter().map(|tag| PartId { content_id: tag.clone() }).collect();
        match ask(|| store.complete_multipart(&key, upload, pieces())).await {
            // So it is also when the request was repeated because its first answer was lost.
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                let head = ask(|| store.get_opts(&key, GetOptions::new().with_head(true))).await;
                let origin = optional(head)?.and_then(|it| it.attributes.get(&ORIGIN).cloned());
                if origin.is_some_and(|origin| *origin == file.id) { Ok(()) } else { Err(cause) }
            }
            other => other.map(drop),
        }
    }
}

impl Shelf for Prefix {
    fn names(&self) -> io::Result<Vec<String>> {
        let prefix = format!("{}/", self.key);
        let name = |key: &Key| key.as_ref().strip_prefix(&prefix).map(String::from);
        let mut listed = self.bucket.list(&prefix)?;
        let folders = folders(&listed);
        listed.retain(|it| {
            name(&it.location).is_some_and(|it| it.split('/').all(|it| it != RECORDS))
        });
        let files = only_files(&self.bucket, listed, &folders)?;
        Ok(files.iter().filter_map(|object| name(&object.location)).collect())
    }

    fn read_mark(&self, name: &str) -> io::Result<Vec<u8>> {
        self.bucket.get_mark(&self.key_of(name)?)
    }

    fn write_marks(&self, names: &[String], text: &str) -> io::Result<()> {
        for_all(names, async |name| self.bucket.put(&self.key_of(name)?, text).await).map(drop)
    }

    fn place(&self, written: &[Written]) -> io::Result<()> {
        for_all(written, |file| self.complete(file)).map(drop)
    }

    fn remove(&self, names: &[String]) -> io::Result<()> {
        let keys: Vec<_> = names.iter().map(|name| self.key_of(name)).collect::<io::Result<_>>()?;
        wait(self.bucket.delete(&keys))
    }

    fn discard(&self, names: &[String]) -> io::Result<()> {
        self.remove(names)
    }

    fn discards_when_stopped(&self) -> bool {
        true
    }

    fn stop(&self, token: &str) -> io::Result<()> {
        self.abort(&ids_of(token), &[], |_, _| true)
    }

    fn is_stopped(&self, written: &[Written]) -> io::Result<bool> {
        let records = self.records(&ids_of(&self.token))?;
        let ids: BTreeSet<_> = records.iter().filter_map(Key::filename).collect();
        Ok(written.iter().any(|file| !ids.contains(file.id.as_str())))
    }
}
