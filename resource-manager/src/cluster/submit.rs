//! Taking an application in.

use std::sync::Arc;

use bobbin_protocol::messages::{MasterPlace, Submission};
use bobbin_protocol::{AppId, ContainerId, Refusal, RefusalKind, Role};

use super::access::user_name;
use super::app::{App, Phase};
use super::input::check_submission;
use super::timers::{Timer, millis};
use super::{Cluster, LiveApp, Message, StreamId};
use crate::limits::{CLIENT_TIMEOUT, LIVE_APPS};

impl Cluster {
    pub(super) fn submit(
        &mut self,
        stream: StreamId,
        role: &Role,
        submission: Submission,
    ) -> Result<Message, Refusal> {
        let invalid = |why| Refusal::new(RefusalKind::Invalid, why);
        check_submission(&submission).map_err(invalid)?;
        let user: Arc<str> = user_name(role).into();
        if let Some(&id) = self.tokens.get(&(user.clone(), submission.token)) {
            return Ok(self.submitted(stream, id));
        }
        let twin = submission.unique.clone().and_then(|key| self.unique_keys.get(&(user, key)));
        if let Some(&app) = twin {
            return Ok(Message::Submitted { app, twin: true, client_master: None });
        }
        if self.apps.len() >= LIVE_APPS {
            let message = format!(
                "the cluster has {LIVE_APPS} live applications, which is its limit: submit again \
                 when some have ended"
            );
            return Err(Refusal::new(RefusalKind::Failed, message));
        }
        if let Some(why) = self.why_impossible(&submission).filter(|_| self.patience().is_none()) {
            return Err(invalid(why));
        }
        self.last_number = self.last_number.checked_add(1).ok_or_else(|| {
            Refusal::new(RefusalKind::Failed, "the resource manager is out of ids: restart it")
        })?;

        let id = AppId { epoch: self.epoch, number: self.last_number };
        tracing::info!("{id} ({}) was submitted by {role}", submission.name);
        let record = LiveApp {
            user: user_name(role).to_owned(),
            submitted_at: self.now,
            started_at: (submission.master == MasterPlace::Client).then_some(self.now),
            attempt: 1,
            master_node: None,
            submission,
        };
        self.add_app(id, record);
        self.totals.submitted += 1;
        self.step.unsaved.insert(id);
        Ok(self.submitted(stream, id))
    }

    fn submitted(&mut self, stream: StreamId, id: AppId) -> Message {
        let mut client_master = None;
        if let Some(app) = self.apps.get_mut(&id).filter(|app| app.is_client_mode()) {
            app.submitter = Some(stream.connection);
            client_master = Some(app.attempt.container(ContainerId::MASTER));
            self.mind_client(id);
        }
        Message::Submitted { app: id, twin: false, client_master }
    }

    /// Enters a new or a restored application in every index.
    pub(super) fn add_app(&mut self, id: AppId, record: LiveApp) {
        self.arrivals += 1;
        let app = App::new(id, record, self.arrivals);
        self.tokens.insert((app.user.clone(), app.submission.token), id);
        if let Some(key) = &app.submission.unique {
            self.unique_keys.insert((app.user.clone(), key.clone()), id);
        }
        if let Some(timeout) = app.submission.timeout {
            self.deadlines.set(id, app.submitted_at.saturating_add(millis(timeout)));
        }
        if app.phase == Phase::Running {
            self.keep_room_for(app.submission.workers.first().map(|it| it.least));
        }
        let impossible = self.why_impossible(&app.submission).is_some();
        self.apps.insert(id, app);
        if impossible {
            self.await_nodes(id);
        }
        self.mind_client(id);
        self.step.asking.insert(id);
    }

    /// Times a client-mode application for as long as nobody is attached to it. Its submitter's
    /// watch counts, since a driver may work for long before and after its session. Anybody else's
    /// does not, or it would keep a dead application alive by waiting for its end.
    pub(super) fn mind_client(&mut self, id: AppId) {
        let (app, timer) = (&self.apps[&id], Timer::Abandoned(id));
        let from_submitter = |watch: &StreamId| Some(watch.connection) == app.submitter;
        let attached = app.session.is_some() || app.watchers.iter().any(from_submitter);
        if attached || !app.is_client_mode() || app.is_ending() {
            self.timers.cancel(&timer);
        } else if !self.timers.is_set(&timer) {
            self.start_timer(timer, CLIENT_TIMEOUT);
        }
    }
}
