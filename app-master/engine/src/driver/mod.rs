//! The driver: the shell around the DAG scheduler, and its executors here or on a cluster.

mod fleet;
mod hub;
mod local;
mod metrics;
mod registry;
mod session;
mod staffing;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;

use bobbin_protocol::{AttemptId, ContainerContext};
use bobbin_scheduler_plugins::task::TaskScheduler;
use bytes::Bytes;
use tokio::sync::oneshot;

use crate::dag::Dag;
use crate::helm::Helm;
use crate::limits::{CARRIED_BYTES, DRIVER_POLL, FAREWELL, LOCAL_MEMORY_SHARE, RESULT_SHARE};
use crate::settings::Settings;
use crate::sync::lock;
use crate::{Error, JobOutput, JobRequest, RddId, Recipe, Storage, memory};
use hub::Hub;
pub(crate) use session::MASTER_VARIABLE;

/// Names the folder in which a driver that has no container finds the shipped files.
const SHIPPED_DIR_VARIABLE: &str = "BOBBIN_SHIPPED_DIR";

/// Keeps an application's lineage and runs its jobs. Any thread may use it.
pub struct Driver {
    hub: Arc<Hub>,
    /// It ends with the I/O thread.
    helm: Weak<Helm>,
    attempt: Option<AttemptId>,
    submit_dir: PathBuf,
    /// The folder of the files that came with `--file`, and their names.
    shipped: (PathBuf, Vec<String>),
    /// Ends the I/O thread, and says when it has.
    stop: Mutex<Option<(oneshot::Sender<()>, mpsc::Receiver<()>)>>,
}

impl Driver {
    /// Starts a driver: as the master that `container` describes, or else with an executor of its
    /// own in this process.
    pub fn start(
        container: Option<Box<ContainerContext>>,
        settings: Settings,
        scheduler: Box<dyn TaskScheduler>,
    ) -> Result<Self, Error> {
        if !memory::is_counted() {
            return Err(Error::new(
                "the global allocator is not counted, so memory can't be bounded: turn on bobbin's \
                 `mimalloc` feature, or wrap yours in `bobbin::Counting`",
            ));
        }
        let own = container.as_ref().map(|own| own.resources.memory.0).filter(|&bytes| bytes > 0);
        let own = own.unwrap_or((memory::of_machine() as f64 * LOCAL_MEMORY_SHARE) as u64);
        let dag = Dag::new(scheduler, (own as f64 * RESULT_SHARE) as u64)
            .carrying(settings.carried_shuffle.map_or(CARRIED_BYTES, u32::from));
        let kept = Arc::new(Helm::new(DRIVER_POLL)?);
        let (helm, hub) = (Arc::downgrade(&kept), Arc::new(Hub::new(dag, kept.news())));
        let submit_dir =
            std::path::absolute(settings.submit_dir.as_deref().unwrap_or(".".as_ref()));
        let submit_dir = submit_dir
            .map_err(|cause| Error::new(format_args!("cannot find the working folder: {cause}")))?;

        let ((stop, stopping), (ended, stopped)) = (oneshot::channel(), mpsc::channel());
        let (ready, started) = mpsc::channel();
        let (shared, attempt) = (hub.clone(), container.as_ref().map(|own| own.id.attempt));
        let publishing = metrics::publish(hub.clone(), ended.clone());
        let io = move || {
            kept.keep(async move {
                let work = async {
                    match container {
                        Some(own) => session::run(&shared, *own, settings, ready, stopping).await,
                        None => local::run(&shared, &settings, own, ready, stopping).await,
                    }
                };
                tokio::select! {
                    () = work => {}
                    never = shared.keep_time() => never,
                }
            });
            drop((publishing, ended));
        };
        let spawned = thread::Builder::new().name("bobbin driver".to_owned()).spawn(io);
        spawned.map_err(|cause| Error::new(format_args!("cannot start a thread: {cause}")))?;
        let names =
            started.recv().map_err(|_| Error::new("the driver's I/O thread panicked"))??;
        let folder = std::env::var_os(SHIPPED_DIR_VARIABLE).unwrap_or_else(|| ".".into());
        let shipped = (std::path::absolute(folder).unwrap_or_default(), names);
        Ok(Self {
            hub,
            helm,
            attempt,
            submit_dir,
            shipped,
            stop: Mutex::new(Some((stop, stopped))),
        })
    }

    /// Adds a recipe to the lineage. It stays until it is released and nothing else reaches it.
    pub fn define(&self, recipe: Recipe) -> RddId {
        self.hub.change(|state| state.dag.define(recipe))
    }

    /// Gives up the reference that [`define`](Self::define) gave.
    pub fn release(&self, rdd: RddId) {
        self.hub.change(|state| state.dag.release(rdd));
    }

    /// Sets where an RDD's partitions are kept. With nothing, those kept are dropped.
    pub fn persist(&self, rdd: RddId, storage: Option<Storage>) {
        self.hub.change(|state| state.dag.persist(rdd, storage));
    }

    /// An RDD's lineage, as text.
    pub fn describe(&self, rdd: RddId) -> String {
        self.hub.change(|state| state.dag.lineage().describe(rdd))
    }

    /// Runs a job, and waits for it.
    pub fn run(&self, request: JobRequest) -> Result<JobOutput, Error> {
        let ((waiter, answer), (signal, answered)) = (mpsc::sync_channel(1), oneshot::channel());
        self.hub.change(|state| state.waiters.insert(state.dag.submit(request), (waiter, signal)));
        let sleep = || answer.recv();
        let helm = self.helm().filter(|_| self.attempt.is_some());
        helm.map_or_else(sleep, |helm| helm.wait(answered, sleep)).expect("every job is answered")
    }

    fn helm(&self) -> Option<Arc<Helm>> {
        Helm::is_allowed_here().then(|| self.helm.upgrade())?
    }

    /// Cancels the running jobs of a group, or with nothing all of them.
    pub fn cancel(&self, group: Option<&str>) {
        self.hub.change(|state| state.dag.cancel(group));
    }

    /// What tasks have added to an accumulator since the last call.
    pub fn take_updates(&self, accumulator: RddId) -> Vec<Bytes> {
        self.hub.change(|state| state.dag.take_updates(accumulator))
    }

    /// Asks for so many slots, and waits until there is an executor and each that the cluster had
    /// room for has registered. Gives the number of slots.
    pub fn wait_for_executors(&self, slots: usize) -> Result<usize, Error> {
        self.hub.wait_for_executors(slots.max(1))
    }

    /// The names of the nodes that have an executor.
    pub fn nodes(&self) -> Vec<String> {
        self.hub.change(|state| state.dag.busy_nodes())
    }

    /// On a cluster, the application's id and the number of this run of its driver.
    pub fn attempt(&self) -> Option<(String, u32)> {
        self.attempt.map(|attempt| (attempt.app.to_string(), attempt.number))
    }

    /// The folder that a relative path starts from.
    pub fn submit_dir(&self) -> &Path {
        &self.submit_dir
    }

    /// Where the driver has the shipped file of this name. A task has it in its working folder.
    pub fn shipped_file(&self, name: &str) -> Option<PathBuf> {
        let (folder, names) = &self.shipped;
        names.iter().any(|shipped| shipped == name).then(|| folder.join(name))
    }

    /// Tells the user of something, on stderr.
    pub fn warn(&self, warning: &str) {
        hub::warn(warning);
    }

    /// Fails any job that is still running, and lets the executors go.
    pub fn stop(&self) {
        let Some((stop, stopped)) = lock(&self.stop).take() else { return };
        self.hub.change(|state| state.dag.close(Error::cancelled("the driver has ended")));
        drop(stop);
        self.helm().into_iter().for_each(|helm| helm.hand_back());
        let _ = stopped.recv_timeout(FAREWELL);
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.stop();
    }
}

/// Says that a driver has started, with the names of its shipped files, or why it could not.
type Ready = mpsc::Sender<Result<Vec<String>, Error>>;
