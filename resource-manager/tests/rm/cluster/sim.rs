//! A cluster whose nodes obey at once, and whose masters ask again for whatever they lose.
//! Applications are numbered from 0, in order of submission.

use std::collections::{BTreeMap, BTreeSet};

use bobbin_protocol::messages::{
    AppReport, ContainerState, Exit, HeldContainer, MasterToRm, NodeInfo, NodeToRm, QueueReport,
    Registration, RmRequest, RmToMaster, RmToNode,
};
use bobbin_protocol::{AppId, AttemptId, ContainerId, Refusal, Resources, Role};
use bobbin_resource_manager::cluster::{Event, Message, StreamId};
use bobbin_resource_manager::queue::{Amounts, Resource};

use super::bench::RUNNING;
use super::job::Job;
use super::rig::Rig;
use crate::samples::{code, registration};

pub(super) struct Sim {
    pub(super) rig: Rig,
    nodes: BTreeMap<StreamId, NodeInfo>,
    /// What runs, on the node of which session, and when it ends by itself.
    running: BTreeMap<ContainerId, (StreamId, HeldContainer, Option<u64>)>,
    pub(super) apps: Vec<App>,
    /// The application and the number of each container that was preempted.
    pub(super) kills: Vec<(usize, u32)>,
    /// The most that each queue has held, and each user in it as `queue:user`.
    pub(super) peaks: BTreeMap<String, Amounts>,
}

pub(super) struct App {
    pub(super) id: AppId,
    job: Job,
    session: Option<(StreamId, AttemptId)>,
    /// Its workers that wait or run.
    pub(super) open: BTreeSet<u32>,
    last_number: u32,
    pub(super) done: u32,
    pub(super) warned: Vec<u32>,
    pub(super) headroom: Resources,
    pub(super) refusals: Vec<String>,
}

pub(super) fn node(name: &str, capacity: Resources) -> NodeInfo {
    registration(name, capacity).info
}

fn amounts(size: Resources, counted: &BTreeMap<String, u32>) -> Amounts {
    let counted = counted.iter().map(|(name, &count)| (Resource::Counted(name), count.into()));
    Amounts::new(size.cores.0, size.memory.0).plus(&counted.collect())
}

impl Sim {
    pub(super) fn new(settings: &str, nodes: impl IntoIterator<Item = NodeInfo>) -> Self {
        let (running, apps, kills, peaks) = Default::default();
        let rig = Rig::new(settings.parse().unwrap());
        let mut sim = Self { rig, nodes: BTreeMap::new(), running, apps, kills, peaks };
        nodes.into_iter().for_each(|info| sim.join(info));
        sim.pass(5000);
        sim
    }

    pub(super) fn join(&mut self, info: NodeInfo) {
        let registration = Registration { info: info.clone(), ..registration("a", info.capacity) };
        let request = RmRequest::NodeSession(Box::new(registration));
        let (stream, event) = self.rig.request(Role::Node, request);
        self.nodes.insert(stream, info);
        self.run(vec![event]);
    }

    pub(super) fn start(&mut self, job: Job) -> usize {
        self.try_start(job).unwrap()
    }

    pub(super) fn try_start(&mut self, job: Job) -> Result<usize, Refusal> {
        let request = RmRequest::Submit(Box::new(job.submission.clone()));
        let (stream, event) = self.rig.request(job.role.clone(), request);
        let sends = self.rig.step(vec![event]).sends;
        let (id, client_master) = match &sends.iter().find(|(to, _)| *to == stream).unwrap().1 {
            Message::Submitted { app, client_master, .. } => (*app, *client_master),
            Message::Refused(refusal) => return Err(refusal.clone()),
            other => panic!("{other:?}"),
        };
        let (session, open, last_number, done, warned, headroom, refusals) = Default::default();
        self.apps.push(App {
            id,
            job,
            session,
            open,
            last_number,
            done,
            warned,
            headroom,
            refusals,
        });
        let mut events: Vec<_> =
            client_master.map(|it| self.attach(it.attempt)).into_iter().collect();
        events.extend(self.react(sends));
        self.run(events);
        Ok(self.apps.len() - 1)
    }

    /// Has an application want this many at once from now on.
    pub(super) fn demand(&mut self, app: usize, count: u32) {
        self.apps[app].job.count = count;
        let events = self.apps[app].ask().into_iter().collect();
        self.run(events);
    }

    pub(super) fn say(&mut self, app: usize, message: MasterToRm) {
        self.run(vec![Event::FromMaster(self.apps[app].session.unwrap().0, message)]);
    }

    pub(super) fn kill(&mut self, app: usize) {
        let request = RmRequest::Kill { app: self.apps[app].id, reason: String::new() };
        let (_, event) = self.rig.request(Role::Admin, request);
        self.run(vec![event]);
    }

    pub(super) fn reload(&mut self, settings: &str) -> Message {
        let (stream, _) = self.rig.request(Role::Admin, RmRequest::Reload);
        let reload = Event::Reload(stream, Box::new(settings.parse().unwrap()));
        self.run(vec![reload]).remove(0).1
    }

    pub(super) fn pass(&mut self, millis: u64) {
        let end = self.rig.now + millis;
        while self.rig.now < end {
            let sleep = self.rig.cluster.next_step_in().map_or(millis, |it| it.as_millis() as u64);
            let ends = self.running.values().filter_map(|&(_, _, end)| end);
            self.rig.now = ends.fold(end.min(self.rig.now + sleep), u64::min);
            let now = Some(self.rig.now);
            let due = self.running.iter().filter(|(_, it)| it.2 == now).map(|(&id, _)| id);
            let due: Vec<_> = due.collect();
            let beats = self.nodes.keys().map(|&it| Event::FromNode(it, NodeToRm::Heartbeat));
            let mut events: Vec<_> = beats.collect();
            events.extend(due.into_iter().filter_map(|id| self.end(id, code(0))));
            self.run(events);
        }
    }

    /// The node of each of an application's running workers.
    pub(super) fn places(&self, app: usize) -> Vec<&str> {
        let workers = self.running.iter().filter(|(id, _)| id.app() == self.apps[app].id);
        let workers = workers.filter(|(id, _)| !id.is_master());
        workers.map(|(_, (node, ..))| self.nodes[node].name.as_str()).collect()
    }

    /// The size of each of an application's running workers.
    pub(super) fn sizes(&self, app: usize) -> Vec<Resources> {
        let own = |id: &ContainerId| id.app() == self.apps[app].id && !id.is_master();
        self.running.iter().filter(|(id, _)| own(id)).map(|(_, it)| it.1.resources).collect()
    }

    /// How many workers each application runs.
    pub(super) fn held(&self) -> Vec<usize> {
        (0..self.apps.len()).map(|app| self.places(app).len()).collect()
    }

    pub(super) fn status(&mut self, app: usize) -> AppReport {
        let Message::App(it) = self.rig.query(RmRequest::Status(self.apps[app].id)) else {
            panic!()
        };
        (*it).clone()
    }

    pub(super) fn queues(&mut self) -> Vec<QueueReport> {
        let Message::Queues(reports) = self.rig.query(RmRequest::Queues) else { panic!() };
        reports
    }

    /// Steps until nobody has more to say, and gives all that was sent.
    fn run(&mut self, mut events: Vec<Event>) -> Vec<(StreamId, Message)> {
        let mut all = Vec::new();
        loop {
            let sends = self.rig.step(events).sends;
            all.extend(sends.clone());
            events = self.react(sends);
            if events.is_empty() {
                return all;
            }
        }
    }

    fn react(&mut self, sends: Vec<(StreamId, Message)>) -> Vec<Event> {
        let mut events = Vec::new();
        for (stream, message) in sends {
            match message {
                Message::Launch { id, resources, counted, .. } => {
                    let held = HeldContainer { id, resources, counted, state: RUNNING };
                    events.push(Event::FromNode(stream, NodeToRm::Changed(held.clone())));
                    self.launch(stream, held);
                    events.extend(id.is_master().then(|| self.attach(id.attempt)));
                }
                Message::ToNode(RmToNode::Stop { id, reason }) => {
                    if reason.contains("preempted") {
                        self.kills.push((self.number(id.app()), id.number));
                    }
                    events.extend(self.end(id, Exit::Stopped(reason)));
                }
                Message::ToNode(RmToNode::RemoveApp(app)) => {
                    self.running.retain(|id, (node, ..)| id.app() != app || *node != stream);
                    events.push(Event::FromNode(stream, NodeToRm::AppRemoved(app)));
                }
                message => events.extend(self.tell_master(stream, message)),
            }
        }
        events
    }

    fn tell_master(&mut self, stream: StreamId, message: Message) -> Option<Event> {
        let app = self.apps.iter_mut().find(|it| it.session.is_some_and(|it| it.0 == stream))?;
        match message {
            Message::Welcome(_) => return app.ask(),
            Message::ToMaster(RmToMaster::Ended { container, exit }) => {
                app.open.remove(&container);
                app.done += u32::from(exit == code(0));
                if app.done < app.job.rounds.saturating_mul(app.job.count) {
                    return app.ask();
                }
                let (attempt, role) = (app.session?.1, app.job.role.clone());
                let conclude = RmRequest::Conclude { app: attempt.app, exit_code: 0 };
                let exit = self.end(attempt.container(ContainerId::MASTER), code(0));
                return exit.or_else(|| Some(self.rig.request(role, conclude).1));
            }
            Message::ToMaster(RmToMaster::Preempting { containers, .. }) => app.warned = containers,
            Message::ToMaster(RmToMaster::Headroom(room)) => app.headroom = room,
            Message::ToMaster(RmToMaster::Refused { reason, .. }) => app.refusals.push(reason),
            _ => {}
        }
        None
    }

    fn number(&self, id: AppId) -> usize {
        self.apps.iter().position(|app| app.id == id).unwrap()
    }

    fn attach(&mut self, attempt: AttemptId) -> Event {
        let (stream, event) = self.rig.request(Role::Attempt(attempt), RmRequest::MasterSession);
        let number = self.number(attempt.app);
        let app = &mut self.apps[number];
        (app.session, app.last_number, app.done) = (Some((stream, attempt)), 1, 0);
        app.open.clear();
        event
    }

    /// Starts a container, having checked that its node may and can hold it.
    fn launch(&mut self, stream: StreamId, held: HeldContainer) {
        let (id, node) = (held.id, &self.nodes[&stream]);
        let job = &self.apps[self.number(id.app())].job;
        let needs = if id.is_master() { &Default::default() } else { &job.want.needs };
        assert!(node.suits(needs), "{id} does not belong on {}", node.name);
        let earlier = |it: &ContainerId| it.app() == id.app() && it.attempt != id.attempt;
        assert!(!self.running.keys().any(earlier), "{id} runs beside an earlier attempt");
        let end = job.lasting.filter(|_| !id.is_master()).map(|it| self.rig.now + it);
        self.running.insert(id, (stream, held, end));

        let (mut here, mut sums) = (Amounts::default(), BTreeMap::<String, Amounts>::new());
        for (id, (node, held, _)) in &self.running {
            let size = amounts(held.resources, &held.counted);
            if *node == stream {
                here += &size;
            }
            for account in self.apps[self.number(id.app())].job.accounts() {
                *sums.entry(account).or_default() += &size;
            }
        }
        assert!(here.fits_in(&amounts(node.capacity, &node.counted)), "{id} overcommits its node");
        for (account, sum) in sums {
            let peak = self.peaks.entry(account).or_default();
            *peak = peak.at_least(&sum);
        }
    }

    fn end(&mut self, id: ContainerId, exit: Exit) -> Option<Event> {
        let (stream, held, _) = self.running.remove(&id)?;
        let ended = HeldContainer { state: ContainerState::Ended(exit), ..held };
        Some(Event::FromNode(stream, NodeToRm::Changed(ended)))
    }
}

impl App {
    /// A gang is asked for again only when all of it has ended.
    fn ask(&mut self) -> Option<Event> {
        let whole = self.job.want.gang.is_none() || self.open.is_empty();
        let missing = self.job.count.saturating_sub(self.open.len() as u32);
        let mut want = whole.then(|| self.job.want.clone())?;
        want.containers = (self.last_number + 1..).take(missing as usize).collect();
        self.last_number += missing;
        self.open.extend(&want.containers);
        Some(Event::FromMaster(self.session?.0, MasterToRm::Want(vec![want])))
    }
}
