//! An executor: slots that run tasks, a cache, and a janitor. It knows its master only as messages.

mod failure;
mod process;
mod scope;
mod slot;
mod store;
mod task;
mod values;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, OnceLock, mpsc};
use std::{io, thread};

use tokio::sync::{Notify, SetOnce};

pub(crate) use failure::interrupt;
pub use failure::{fail, give_up};
pub(crate) use process::serve;
pub use scope::{Found, Scope, Sink};
pub use store::Cached;
pub use task::{Task, Update};

use crate::Loaded;
use crate::blocks::Fetcher;
use crate::helm::Helm;
use crate::ids::{ExecutorId, PlanId, TaskId};
use crate::limits::STACK_BYTES;
use crate::sync::lock;
use crate::wire::{self, Answer, Plan, Question, Seat, ToExecutor, ToMaster};
use store::Store;
use values::Values;

/// Who an executor is, and what it has to work with.
pub(crate) struct Setup {
    pub(crate) id: ExecutorId,
    pub(crate) seat: Seat,
    pub(crate) node_name: String,
    /// Where its attempt keeps files on this node.
    pub(crate) folder: PathBuf,
    pub(crate) memory: u64,
    /// Nothing where there is no other node.
    pub(crate) fetcher: Option<Arc<Fetcher>>,
    /// Nothing where its master is in the same process.
    pub(crate) helm: Option<Arc<Helm>>,
    /// Takes its messages. It is never called from within [`Executor::receive`].
    pub(crate) outbox: Box<dyn Fn(ToMaster) + Send + Sync>,
}

pub(crate) struct Executor {
    setup: Setup,
    store: Store,
    values: Values,
    state: Mutex<State>,
    /// Signalled for each launch: to the slots that sleep, and to the one at the helm.
    work: Condvar,
    arrived: Notify,
    /// Held from taking the cache's changes until they are sent, so that they arrive in order.
    reporting: Mutex<()>,
}

type Chore = Box<dyn FnOnce(&Executor) + Send>;

#[derive(Default)]
struct State {
    plans: BTreeMap<PlanId, Arc<Program>>,
    /// Plans to drop. A slot that is about to wake does that, or else the janitor.
    spent: Vec<Arc<Program>>,
    queue: VecDeque<Work>,
    cancels: BTreeMap<TaskId, Arc<SetOnce<()>>>,
    questions: BTreeMap<u64, mpsc::Sender<Answer>>,
    next_question: u64,
    /// Nothing once it has been stopped.
    janitor: Option<mpsc::Sender<Chore>>,
}

/// A plan, and each of its operators from when a task first needs it.
struct Program {
    plan: Arc<Plan>,
    loaded: Vec<OnceLock<Loaded>>,
}

struct Work {
    launch: TaskId,
    program: Arc<Program>,
    tasks: Vec<wire::Task>,
    cancelled: Arc<SetOnce<()>>,
}

impl Executor {
    /// Starts its threads.
    pub(crate) fn start(setup: Setup) -> io::Result<Arc<Self>> {
        failure::catch_panics();
        let (janitor, chores) = mpsc::channel::<Chore>();
        let executor = Arc::new(Self {
            store: Store::new(&setup, crate::memory::used),
            values: Values::default(),
            state: Mutex::new(State { janitor: Some(janitor), ..State::default() }),
            work: Condvar::new(),
            arrived: Notify::new(),
            reporting: Mutex::new(()),
            setup,
        });
        for slot in 0..executor.setup.seat.slots {
            let (executor, name) = (executor.clone(), format!("slot {slot}"));
            thread::Builder::new()
                .name(name)
                .stack_size(STACK_BYTES)
                .spawn(|| slot::run(executor))?;
        }
        let owner = executor.clone();
        let tidy = move || chores.into_iter().for_each(|chore| chore(&owner));
        thread::Builder::new().name("janitor".to_owned()).stack_size(STACK_BYTES).spawn(tidy)?;
        Ok(executor)
    }

    /// Takes messages from the master. It never blocks, and runs no user code.
    pub(crate) fn receive(&self, messages: impl IntoIterator<Item = ToExecutor>) {
        let mut state = lock(&self.state);
        let queued = state.queue.len();
        messages.into_iter().for_each(|message| self.take(&mut state, message));
        let launches = state.queue.len() - queued;
        if launches == 0 && !state.spent.is_empty() {
            let spent = std::mem::take(&mut state.spent);
            state.delegate(move |_| drop(spent));
        }
        drop(state);
        for _ in 0..launches {
            self.work.notify_one();
            self.arrived.notify_one();
        }
    }

    fn take(&self, state: &mut State, message: ToExecutor) {
        match message {
            ToExecutor::Nodes(nodes) => {
                if let Some(fetcher) = &self.setup.fetcher {
                    fetcher.set_nodes(nodes);
                }
            }
            ToExecutor::Plan(id, plan) => {
                let loaded = plan.steps.iter().map(|_| OnceLock::new()).collect();
                state.plans.insert(id, Arc::new(Program { plan, loaded }));
            }
            ToExecutor::DropPlan(id) => state.spent.extend(state.plans.remove(&id)),
            ToExecutor::Launch(wire::Launch { plan, tasks }) => {
                let (launch, program) = (tasks[0].id, state.plans[&plan].clone());
                let cancelled = state.cancels.entry(launch).or_default().clone();
                state.queue.push_back(Work { launch, program, tasks, cancelled });
            }
            ToExecutor::Cancel(launch) => drop(state.cancels.get(&launch).map(|flag| flag.set(()))),
            ToExecutor::Forget(rdds) => {
                let garbage = (self.store.forget(&rdds), self.values.forget(&rdds));
                state.delegate(move |executor| {
                    drop(garbage);
                    for rdd in rdds {
                        // It may have no folder here, or a neighbour may be removing it too.
                        let _ =
                            std::fs::remove_dir_all(executor.setup.folder.join(rdd.to_string()));
                    }
                });
            }
            ToExecutor::Export(ticket, block) => state.delegate(move |executor| {
                let stored = failure::attempt(|| executor.store.export(block)).ok().flatten();
                (executor.setup.outbox)(ToMaster::Exported(ticket, stored));
            }),
            ToExecutor::Answer(number, answer) => {
                drop(state.questions.remove(&number).map(|asker| asker.send(answer)));
            }
        }
    }

    /// Cancels its tasks. Each thread ends when its task has.
    pub(crate) fn stop(&self) {
        let state = std::mem::take(&mut *lock(&self.state));
        state.cancels.values().for_each(|flag| drop(flag.set(())));
        self.work.notify_all();
        self.arrived.notify_one();
    }

    /// Asks the master, and waits.
    fn ask(&self, question: Question) -> Answer {
        let (asker, answer) = mpsc::channel();
        let mut state = lock(&self.state);
        if state.janitor.is_none() {
            return Answer::Gone;
        }
        state.next_question += 1;
        let number = state.next_question;
        state.questions.insert(number, asker);
        drop(state);
        (self.setup.outbox)(ToMaster::Ask(number, question));
        self.need_io();
        answer.recv().unwrap_or(Answer::Gone)
    }

    /// Says that a running task depends on the network.
    fn need_io(&self) {
        self.setup.helm.iter().for_each(|helm| helm.hand_back());
    }
}

impl State {
    /// Leaves to the janitor what is slow, or what drops a user's values.
    fn delegate(&self, chore: impl FnOnce(&Executor) + Send + 'static) {
        let guarded = |executor: &Executor| drop(failure::attempt(|| chore(executor)));
        drop(self.janitor.as_ref().map(|janitor| janitor.send(Box::new(guarded))));
    }
}
