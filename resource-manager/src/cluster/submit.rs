//! Taking an application in.

use std::sync::Arc;

use bobbin_protocol::messages::{MasterPlace, Submission};
use bobbin_protocol::{AppId, ContainerId, Refusal, RefusalKind, Role};

use super::access::user_name;
use super::app::{App, Phase};
use super::fit::{crew, total};
use super::input::check_submission;
use super::sizes::amounts;
use super::timers::{Timer, millis};
use super::{Cluster, LiveApp, Message, StreamId};
use crate::limits::{CLIENT_TIMEOUT, LIVE_APPS, QUEUES_SUGGESTED};
use crate::queue::Amounts;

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
        self.check_queue(role, &submission)?;

        let id = self.take_id(user_name(role), submission.token)?;
        tracing::info!("{id} ({}) was submitted by {role}", submission.name);
        let record = LiveApp {
            user: user_name(role).to_owned(),
            submitted_at: self.now,
            started_at: (submission.master == MasterPlace::Client).then_some(self.now),
            attempt: 1,
            master_node: None,
            losses: Vec::new(),
            submission,
        };
        self.add_app(id, record);
        self.count(id, |totals| totals.submitted += 1);
        self.step.unsaved.insert(id);
        Ok(self.submitted(stream, id))
    }

    /// Checks that its queue takes this submission, from this caller, now.
    fn check_queue(&self, role: &Role, submission: &Submission) -> Result<(), Refusal> {
        let (name, user) = (&submission.queue, user_name(role));
        let Some(queue) = self.queues.find(name).filter(|&id| self.queues[id].open) else {
            let open = self.queues.iter().filter(|(_, queue)| queue.open);
            let open: Vec<_> = open.map(|(_, queue)| &*queue.name).take(QUEUES_SUGGESTED).collect();
            let message = format!(
                "there is no queue `{name}` that takes applications: use --queue {}",
                open.join(" or ")
            );
            return Err(Refusal::new(RefusalKind::Invalid, message));
        };
        for above in self.queues.path(queue).map(|id| &self.queues[id]) {
            let (name, settings) = (&above.name, &above.settings);
            let listed =
                settings.submitters.as_ref().is_none_or(|it| it.iter().any(|it| it == user));
            if !listed && *role != Role::Admin {
                let message = format!(
                    "{user} is not among the submitters of queue {name}: ask the admin, or use \
                     another --queue"
                );
                return Err(Refusal::new(RefusalKind::Forbidden, message));
            }
            if let Some(most) = settings.max_applications.filter(|&most| above.tally.apps >= most) {
                let message = format!(
                    "queue {name} may have {most} live applications, and is full: submit again \
                     when some have ended"
                );
                return Err(Refusal::new(RefusalKind::Failed, message));
            }
        }
        let mut needed = total(&crew(&submission.workers));
        if let MasterPlace::Container(size) = submission.master {
            needed += &amounts(size);
        }
        // A cap in percent grows with the nodes that are still joining.
        let user = user.into();
        let caps = self.queues.caps_of(queue, &user).filter(|_| self.patience().is_none());
        for (party, cap) in caps {
            if let Some(limit) = cap.passed(&needed, &Amounts::default()) {
                let why = self.why_over_cap(&party, limit, needed.get(limit.0));
                return Err(Refusal::new(RefusalKind::Invalid, why));
            }
        }
        Ok(())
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
        self.contests.clear();
        let queue = self.queues.ensure(&record.submission.queue);
        let user = self.queues.user_named(&record.user);
        let app = App::new(id, record, (queue, user), self.arrivals, self.totals.granted);
        self.queues.count(&app.account, |tally| tally.apps += 1);
        self.tokens.insert((app.user.clone(), app.submission.token), id);
        if let Some(key) = &app.submission.unique {
            self.unique_keys.insert((app.user.clone(), key.clone()), id);
        }
        if let Some(timeout) = app.submission.timeout {
            self.deadlines.set(id, app.submitted_at.saturating_add(millis(timeout)));
        }
        if app.phase == Phase::Running {
            self.keep_room_for(app.crew.clone());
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
        let attached = || app.session.is_some() || app.watchers.iter().any(from_submitter);
        if !app.is_client_mode() || app.is_ending() || attached() {
            self.timers.cancel(&timer);
        } else if !self.timers.is_set(&timer) {
            self.start_timer(timer, CLIENT_TIMEOUT);
        }
    }
}
