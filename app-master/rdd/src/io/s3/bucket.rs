//! A bucket's requests, for threads that may block.

use std::collections::BTreeMap;
use std::io;
use std::pin::pin;
use std::sync::{LazyLock, Mutex, PoisonError};

use bobbin_engine::Task;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path as Key;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use tokio::runtime::{Builder, Runtime};

use super::failure::{explain, is_broken};
use super::settings::{connect, is_name};
use crate::limits::{MARK_BYTES, S3_BREAKS, S3_CANCEL_LAG, S3_REQUESTS, S3_THREADS};

pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(S3_THREADS).thread_name("bobbin-s3").enable_all();
    builder.build().expect("the threads for S3 start")
});

/// Blocks until `work` is done, or unwinds once this thread's task is cancelled.
pub(super) fn wait<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    // A compressor writes its last bytes when it is dropped, and a second unwinding would abort.
    if std::thread::panicking() {
        return Err(io::Error::other("the task has failed"));
    }
    let (mut work, task) = (pin!(work), Task::current());
    loop {
        task.iter().for_each(Task::stop_if_cancelled);
        if let Ok(done) =
            RUNTIME.block_on(async { tokio::time::timeout(S3_CANCEL_LAG, &mut work).await })
        {
            return done;
        }
    }
}

/// Makes a request that is harmless to repeat.
pub(super) async fn ask<T, F: Future<Output = object_store::Result<T>>>(
    request: impl Fn() -> F,
) -> io::Result<T> {
    for _ in 0..S3_BREAKS {
        match request().await {
            Err(cause) if is_broken(&cause) => {}
            other => return other.map_err(|cause| explain(&cause)),
        }
    }
    request().await.map_err(|cause| explain(&cause))
}

/// Does `work` for each item, several at once, and gives the results in any order.
pub(super) fn for_all<I, T, F: Future<Output = io::Result<T>>>(
    items: impl IntoIterator<Item = I>,
    work: impl FnMut(I) -> F,
) -> io::Result<Vec<T>> {
    wait(stream::iter(items).map(work).buffer_unordered(S3_REQUESTS).try_collect())
}

/// Nothing, if the thing asked for is not there.
pub(super) fn optional<T>(answer: io::Result<T>) -> io::Result<Option<T>> {
    match answer {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The key that is spelled just so.
pub(super) fn key(text: &str) -> io::Result<Key> {
    Key::parse(text).map_err(|_| {
        let parts = "an empty part, a part that is . or .., or a control character";
        io::Error::other(format!("the key {text:?} has {parts}"))
    })
}

#[derive(Clone)]
pub(super) struct Bucket {
    /// As in `s3://logs`.
    pub(super) url: String,
    pub(super) store: AmazonS3,
}

impl Bucket {
    /// The bucket of a URL, and the rest of that without slashes at its ends.
    pub(super) fn of(url: &str) -> io::Result<(Self, &str)> {
        static OPEN: Mutex<BTreeMap<String, AmazonS3>> = Mutex::new(BTreeMap::new());
        let (scheme, rest) = url.split_once("://").expect("it is a URL");
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if !is_name(name) {
            return Err(io::Error::other(format!("{name:?} is not a bucket's name")));
        }
        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        if !open.contains_key(name) {
            open.insert(name.to_owned(), connect(name)?);
        }
        let bucket = Self { url: format!("{scheme}://{name}"), store: open[name].clone() };
        Ok((bucket, key.trim_matches('/')))
    }

    /// The objects whose keys begin with `prefix`. The library drops a key's last slash, so a
    /// folder's marker looks like an empty file.
    pub(super) fn list(&self, prefix: &str) -> io::Result<Vec<ObjectMeta>> {
        let (mut objects, mut page_token) = (Vec::new(), None);
        loop {
            let page = wait(ask(|| {
                let page_token = Option::clone(&page_token);
                let options = PaginatedListOptions { page_token, ..Default::default() };
                self.store.list_paginated(Some(prefix).filter(|it| !it.is_empty()), options)
            }))?;
            objects.extend(page.result.objects);
            match page.page_token.filter(|token| !token.is_empty()) {
                None => return Ok(objects),
                same if same == page_token => {
                    return Err(io::Error::other("the server gives one page over and over"));
                }
                next => page_token = next,
            }
        }
    }

    pub(super) async fn head(&self, key: &Key) -> io::Result<Option<ObjectMeta>> {
        optional(ask(|| self.store.head(key)).await)
    }

    /// A small object. One that is larger than `most` bytes reads as empty.
    pub(super) async fn get(&self, key: &Key, most: u64) -> io::Result<Vec<u8>> {
        ask(|| async {
            let answer = self.store.get(key).await?;
            Ok(if answer.meta.size > most { Vec::new() } else { answer.bytes().await?.into() })
        })
        .await
    }

    pub(super) fn get_mark(&self, key: &Key) -> io::Result<Vec<u8>> {
        wait(self.get(key, MARK_BYTES))
    }

    pub(super) async fn put(&self, key: &Key, text: &str) -> io::Result<()> {
        ask(|| self.store.put(key, text.to_owned().into())).await.map(drop)
    }

    /// A thousand to a request.
    pub(super) async fn delete(&self, keys: &[Key]) -> io::Result<()> {
        let all = || stream::iter(keys.to_vec()).map(Ok).boxed();
        ask(|| self.store.delete_stream(all()).try_for_each(async |_| Ok(()))).await
    }
}
