//! A process's I/O, which a thread that has to wait for it does itself.
//!
//! Waking another thread costs more than a tiny task does, and a round trip would take three more
//! wakings if only the I/O thread touched the network. So a job's caller, or an idle slot, takes the
//! helm while it waits alone. The I/O thread stands by, and takes it back once nobody has for a moment.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::Notify;

use crate::Error;
use crate::limits::STANDBY;

pub(crate) struct Helm {
    /// Its tasks run on whichever one thread is first in `block_on`. The others there stand in line.
    runtime: Runtime,
    poll: Duration,
    keeper: OnceLock<Thread>,
    waiting: AtomicUsize,
    /// How often a waiting thread has come for it.
    turns: AtomicU64,
    wanted: Notify,
    news: Arc<Notify>,
    /// Whether the last wait at the helm was short.
    brisk: AtomicBool,
    /// Whether I/O has been needed beside other work, since a waiting thread last came.
    needed: AtomicBool,
}

impl Helm {
    /// A thread at this one stays awake for `poll` when it has nothing to do.
    pub(crate) fn new(poll: Duration) -> Result<Self, Error> {
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime
            .map_err(|cause| Error::new(format_args!("cannot start the job's I/O: {cause}")))?;
        let (keeper, waiting, turns, wanted, news, brisk, needed) = Default::default();
        Ok(Self { runtime, poll, keeper, waiting, turns, wanted, news, brisk, needed })
    }

    /// Runs `work` to its end, on this thread whenever no other has the helm.
    pub(crate) fn keep<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        self.keeper.get_or_init(thread::current);
        let mut work = self.runtime.spawn(work);
        loop {
            let ended = self.runtime.block_on(async {
                tokio::select! {
                    biased;
                    ended = &mut work => Some(ended),
                    () = self.wanted.notified() => None,
                }
            });
            if let Some(ended) = ended {
                return ended.unwrap_or_else(|cause| std::panic::resume_unwind(cause.into_panic()));
            }
            let mut seen = None;
            while !self.needed.load(Relaxed)
                && !work.is_finished()
                && seen.replace(self.turns.load(Relaxed)) != seen
            {
                thread::park_timeout(STANDBY);
            }
        }
    }

    /// Whether this thread may [`wait`](Self::wait) here, or drop the helm. One that is inside a
    /// runtime of the user's may do neither.
    pub(crate) fn is_allowed_here() -> bool {
        Handle::try_current().is_err_and(|cause| cause.is_missing_context())
    }

    /// Gives what `block` does, which must not wait once `awaited` is ready. Until then this thread
    /// does the I/O, if it is the only one that waits and nothing else needs the I/O thread.
    pub(crate) fn wait<T>(&self, awaited: impl Future, block: impl FnOnce() -> T) -> T {
        if self.waiting.fetch_add(1, Relaxed) == 0 && !self.needed.swap(false, Relaxed) {
            self.steer_until(awaited);
            if self.waiting.load(Relaxed) > 1 {
                self.hand_back();
            }
        }
        let value = block();
        self.waiting.fetch_sub(1, Relaxed);
        value
    }

    fn steer_until(&self, awaited: impl Future) {
        let since = Cell::new(Instant::now());
        let note_wait =
            || self.brisk.store(since.replace(Instant::now()).elapsed() < self.poll, Relaxed);
        // One that need not wait does no I/O, so it must not keep the I/O thread standing by.
        let take_turn = async {
            self.turns.fetch_add(1, Relaxed);
            self.wanted.notify_waiters();
            loop {
                tokio::select! {
                    biased;
                    () = self.news.notified() => note_wait(),
                    () = self.poll_if_brisk() => {}
                }
            }
        };
        self.runtime.block_on(async {
            tokio::select! {
                biased;
                _ = awaited => {}
                () = take_turn => {}
            }
        });
        note_wait();
    }

    /// Stays awake for a moment, if the last wait was no longer: a core that has gone to sleep takes
    /// longer to wake than a peer takes to answer. It never returns.
    async fn poll_if_brisk(&self) {
        let began = Instant::now();
        while self.brisk.load(Relaxed) && began.elapsed() < self.poll {
            tokio::task::yield_now().await;
            thread::yield_now();
        }
        std::future::pending().await
    }

    /// To be signalled when something comes that ends no wait, though it may soon lead to that.
    pub(crate) fn news(&self) -> Arc<Notify> {
        self.news.clone()
    }

    /// Has the I/O thread take over now, for a thread that needs I/O and will not do it.
    pub(crate) fn hand_back(&self) {
        self.needed.store(true, Relaxed);
        self.keeper.get().into_iter().for_each(Thread::unpark);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use tokio::sync::oneshot;

    use super::*;
    use crate::limits::DRIVER_POLL;

    /// Runs `test` beside a keeper, with a way to have a task say which thread runs it.
    fn beside_keeper(test: impl FnOnce(&Helm, &dyn Fn() -> oneshot::Receiver<Thread>)) {
        let (helm, (ask, mut asked)) =
            (Helm::new(DRIVER_POLL).unwrap(), tokio::sync::mpsc::unbounded_channel());
        let (started, has_started) = mpsc::channel();
        let answer = async move {
            started.send(()).unwrap();
            while let Some(asker) = asked.recv().await {
                let _ = oneshot::Sender::send(asker, thread::current());
            }
        };
        thread::scope(|scope| {
            scope.spawn(|| helm.keep(answer));
            has_started.recv().unwrap();
            test(&helm, &move || {
                let (asker, answer) = oneshot::channel();
                ask.send(asker).unwrap();
                answer
            });
        });
    }

    fn steer_until_it_runs_here(helm: &Helm, who_runs: &dyn Fn() -> oneshot::Receiver<Thread>) {
        let here = thread::current().id();
        let mut runner = None;
        while runner != Some(here) {
            helm.wait(async { runner = Some(who_runs().await.unwrap().id()) }, || ());
        }
    }

    #[test]
    fn the_keeper_takes_over_from_a_thread_that_has_left() {
        beside_keeper(|helm, who_runs| {
            steer_until_it_runs_here(helm, who_runs);
            assert_ne!(who_runs().blocking_recv().unwrap().id(), thread::current().id());
        });
    }

    #[test]
    fn the_next_to_wait_leaves_a_helm_that_was_handed_back() {
        beside_keeper(|helm, who_runs| {
            steer_until_it_runs_here(helm, who_runs);
            helm.hand_back();
            helm.wait(std::future::pending::<()>(), || ());
            assert_ne!(who_runs().blocking_recv().unwrap().id(), thread::current().id());
        });
    }

    #[test]
    fn only_the_first_of_two_that_wait_takes_the_helm() {
        beside_keeper(|helm, _| {
            let second = || helm.wait(async { panic!("it is polled") }, || 2);
            assert_eq!(helm.wait(async {}, second), 2);
            let mut steered = false;
            helm.wait(async { steered = true }, || ());
            assert!(steered);
        });
    }

    #[test]
    fn a_thread_in_another_runtime_is_not_allowed() {
        assert!(Helm::is_allowed_here());
        assert!(
            !Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(async { Helm::is_allowed_here() })
        );
    }
}
