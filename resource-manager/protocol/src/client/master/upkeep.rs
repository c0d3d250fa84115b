//! Keeps a master's session with the RM up, and carries its ledger's messages.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Notify, SetOnce, mpsc};
use tokio::time::Instant;

use super::ledger::Ledger;
use super::{Event, Stopped};
use crate::limits::{PROGRESS_INTERVAL, REDIAL_PAUSE};
use crate::messages::RmToMaster;
use crate::{Dialer, Error, MasterSession, Profile, Receiver, RmClient, Sender};

/// What a master's handles share with the task that keeps its session.
pub(super) struct Shared {
    ledger: Mutex<Ledger>,
    events: mpsc::UnboundedSender<Result<Event, Stopped>>,
    changed: Notify,
    finishing: SetOnce<()>,
    over: SetOnce<()>,
}

impl Shared {
    pub(super) fn new(events: mpsc::UnboundedSender<Result<Event, Stopped>>) -> Self {
        let (ledger, changed, finishing, over) = Default::default();
        Self { ledger, events, changed, finishing, over }
    }

    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the ledger, and passes on what comes of that.
    pub(super) fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger();
        let value = change(&mut ledger);
        for event in ledger.take_events() {
            // A master need not listen.
            let _ = self.events.send(Ok(event));
        }
        self.changed.notify_one();
        value
    }

    pub(super) async fn finish(&self) {
        let _ = self.finishing.set(());
        self.over.wait().await;
    }
}

/// Opens a session, however long the RM is away.
pub(super) async fn open(
    dialer: &Dialer,
    profile: &Profile,
) -> Result<(RmClient, MasterSession), Error> {
    loop {
        let attempt = async {
            let rm = RmClient::connect(dialer, profile).await?;
            let session = rm.master_session().await?;
            Ok::<_, Error>((rm, session))
        };
        match attempt.await {
            Err(error) if error.is_transient() => tokio::time::sleep(REDIAL_PAUSE).await,
            other => return other,
        }
    }
}

pub(super) async fn run(
    shared: Arc<Shared>,
    dialer: Dialer,
    profile: Profile,
    mut session: MasterSession,
) {
    let reason = loop {
        // However a session breaks, the next step is the same.
        let stop = tokio::select! {
            stop = listen(&shared, session.receiver) => stop,
            _ = speak(&shared, session.sender) => None,
        };
        if let Some(reason) = stop {
            break reason;
        }
        session = tokio::select! {
            biased;
            _ = shared.finishing.wait() => break "its master has finished".to_owned(),
            opened = open(&dialer, &profile) => match opened {
                Ok((_, session)) => session,
                Err(error) => break error.to_string(),
            },
        };
        shared.change(|ledger| ledger.begin_session(session.welcome.nodes.clone()));
    };
    let _ = shared.events.send(Err(Stopped(reason)));
    dialer.close().await;
    let _ = shared.over.set(());
}

/// Reads until the session ends. Gives the reason if the attempt has ended with it.
async fn listen(shared: &Shared, mut receiver: Receiver) -> Option<String> {
    loop {
        match receiver.recv_known().await.ok()?? {
            RmToMaster::Stop(reason) => return Some(reason),
            message => shared.change(|ledger| ledger.hear(message)),
        }
    }
}

/// Returns only if the session breaks.
async fn speak(shared: &Shared, mut sender: Sender) -> Result<(), Error> {
    // It runs from each report to when the next may be sent.
    let (mut rest, mut resting) = (pin!(tokio::time::sleep(PROGRESS_INTERVAL)), false);
    loop {
        let last = shared.finishing.initialized();
        let mut messages = shared.ledger().take_messages();
        if (last || !resting)
            && let Some(progress) = shared.ledger().take_progress()
        {
            messages.push(progress);
            rest.as_mut().reset(Instant::now() + PROGRESS_INTERVAL);
            resting = true;
        }
        for message in &messages {
            match sender.send(message).await {
                // Only a report can be that long, and a new session would fare no better with it.
                Ok(()) | Err(Error::Oversized { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if last {
            drop(sender);
            // The RM ends its half once it has taken all of that in.
            return std::future::pending().await;
        }
        tokio::select! {
            () = shared.changed.notified() => {}
            _ = shared.finishing.wait() => {}
            () = &mut rest, if resting => resting = false,
        }
    }
}
