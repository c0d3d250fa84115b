//! Applications and nodes on disk, in redb. A value is a format byte, then postcard.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bobbin_protocol::AppId;
use redb::{Database, ReadableTable, TableDefinition};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{Stored, Write};
use crate::limits::STORE_CACHE_BYTES;

/// The format of the tables.
const STORE_FORMAT: u64 = 1;
/// The format of each record.
const RECORD_FORMAT: u8 = 1;

const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
const APPS: TableDefinition<(u64, u32), &[u8]> = TableDefinition::new("applications");
const NODES: TableDefinition<&str, &[u8]> = TableDefinition::new("nodes");

pub(crate) struct Store {
    database: Database,
    path: PathBuf,
}

impl Store {
    /// Opens or makes the store, and begins an epoch: `now`, unless the clock has gone back.
    pub(crate) fn open(path: &Path, now: u64) -> Result<(Self, Stored)> {
        let open = || {
            // Records hold users' environment variables, so the file must not be made readable.
            OpenOptions::new().create(true).append(true).mode(0o600).open(path)?;
            let mut database =
                Database::builder().set_cache_size(STORE_CACHE_BYTES).create(path)?;
            // After a clean shutdown redb verifies no checksum, and would serve damaged pages.
            if !database.check_integrity()? {
                tracing::warn!("{} was damaged, and has been repaired", path.display());
            }
            let stored = begin_epoch(&database, now)?;
            anyhow::Ok((Self { database, path: path.to_owned() }, stored))
        };
        // redb panics on damage to the pages that it reads before it can be asked to check them.
        catch_unwind(open).unwrap_or_else(|_| bail!("it is damaged")).with_context(|| {
            format!(
                "cannot open {} (restore it from a backup or, to start with no applications, move \
                 that file away)",
                path.display()
            )
        })
    }

    /// Makes all of `writes` durable, or none.
    pub(crate) fn commit(&self, writes: &[Write]) -> Result<()> {
        let commit = || {
            let transaction = self.database.begin_write()?;
            let mut apps = transaction.open_table(APPS)?;
            let mut nodes = transaction.open_table(NODES)?;
            for write in writes {
                match write {
                    Write::App(id, record) => apps.insert(key(*id), &*encode(record)?)?,
                    Write::ForgetApp(id) => apps.remove(key(*id))?,
                    Write::Node(node) => nodes.insert(node.info.name.as_str(), &*encode(node)?)?,
                    Write::ForgetNode(name) => nodes.remove(name.as_str())?,
                };
            }
            drop((apps, nodes));
            anyhow::Ok(transaction.commit()?)
        };
        commit().with_context(|| {
            format!("cannot write {} (mend or free its disk, and start again)", self.path.display())
        })
    }
}

fn begin_epoch(database: &Database, now: u64) -> Result<Stored> {
    let transaction = database.begin_write()?;
    let mut meta = transaction.open_table(META)?;
    let format = meta.get("format")?.map_or(STORE_FORMAT, |format| format.value());
    ensure!(
        format == STORE_FORMAT,
        "it has format {format}, and this release reads {STORE_FORMAT}: upgrade the resource manager"
    );
    let epoch = meta.get("epoch")?.map_or(now, |last| now.max(last.value().saturating_add(1)));
    meta.insert("format", STORE_FORMAT)?;
    meta.insert("epoch", epoch)?;
    drop(meta);

    let mut stored = Stored { epoch, ..Stored::default() };
    for entry in transaction.open_table(APPS)?.iter()? {
        let (key, value) = entry?;
        let (epoch, number) = key.value();
        stored.apps.insert(AppId { epoch, number }, decode(value.value()));
    }
    // A node whose record is damaged joins again as a new one.
    transaction.open_table(NODES)?.retain(|name, value| {
        let node = decode::<crate::cluster::NodeRecord>(value);
        let node = node.filter(|node| node.info.name.as_str() == name);
        node.map(|node| stored.nodes.insert(node.info.name.clone(), node)).is_some()
    })?;
    transaction.commit()?;
    Ok(stored)
}

fn key(id: AppId) -> (u64, u32) {
    (id.epoch, id.number)
}

fn encode(record: &impl Serialize) -> postcard::Result<Vec<u8>> {
    postcard::to_extend(record, vec![RECORD_FORMAT])
}

fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (record, rest) = postcard::take_from_bytes(bytes.strip_prefix(&[RECORD_FORMAT])?).ok()?;
    rest.is_empty().then_some(record)
}

#[cfg(test)]
mod tests;
