//! Local mode: one executor, on threads of the driver's own process.

use std::fs::File;
use std::io;
use std::num::NonZero;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::sync::oneshot;

use super::Ready;
use super::hub::Hub;
use crate::Error;
use crate::executor::{Executor, Setup};
use crate::ids::ExecutorId;
use crate::settings::Settings;

const NODE: &str = "local";
const ID: ExecutorId = ExecutorId(0);
const FOLDER_PREFIX: &str = "bobbin-job-";

/// Runs the executor until `stopping`. It has `memory` unless the settings say otherwise.
pub(super) async fn run(
    hub: &Arc<Hub>,
    settings: &Settings,
    memory: u64,
    ready: Ready,
    stopping: oneshot::Receiver<()>,
) {
    match start(hub, settings, memory) {
        Ok((executor, _folder, _lock)) => {
            let _ = ready.send(Ok(Vec::new()));
            let _ = stopping.await;
            hub.change(|state| state.links.clear());
            executor.stop();
        }
        Err(cause) => {
            let folder = std::env::temp_dir();
            let error = format!("cannot run the job in {}: {cause}; set TMPDIR", folder.display());
            let _ = ready.send(Err(Error::new(error)));
        }
    }
}

fn start(
    hub: &Arc<Hub>,
    settings: &Settings,
    memory: u64,
) -> io::Result<(Arc<Executor>, TempDir, File)> {
    remove_abandoned_folders()?;
    let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir()?;
    // It gets its name only once it is locked, so no other job takes this folder for abandoned.
    let lock = tempfile::NamedTempFile::new_in(&folder)?;
    lock.as_file().lock()?;
    let lock = lock.persist(folder.path().join("lock"))?;

    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let slots = settings.executor_cores.map_or(cores, NonZero::get);
    let seat = hub.change(|state| {
        state.staffing.set(usize::MAX, true);
        state.dag.set_nodes(&[(NODE, "", None)]);
        state.dag.add_executor(ID, NODE, slots).expect("it is the first, on a known node")
    });
    let master = hub.clone();
    let executor = Executor::start(Setup {
        id: ID,
        seat,
        node_name: NODE.to_owned(),
        folder: folder.path().to_owned(),
        memory: settings.executor_memory.map_or(memory, |memory| memory.0),
        fetcher: None,
        helm: None,
        outbox: Box::new(move |message| master.change(|state| state.dag.receive(ID, message))),
    })?;
    let link = executor.clone();
    hub.change(|state| state.links.insert(ID, Box::new(move |message| link.receive([message]))));
    Ok((executor, folder, lock))
}

/// A job that is interrupted can't remove its folder, so the next one does.
fn remove_abandoned_folders() -> io::Result<()> {
    for entry in std::env::temp_dir().read_dir()?.flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(FOLDER_PREFIX.as_bytes())
            && File::open(entry.path().join("lock")).is_ok_and(|lock| lock.try_lock().is_ok())
        {
            // It may be another user's.
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}
