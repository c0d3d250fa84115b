//! Effects as text. Applications are numbered in order of submission, and `2.3` is the third
//! container of the second. The headroom that comes with every `considered` is left out.

use std::collections::BTreeMap;

use bobbin_protocol::messages::{NodeInfo, RmToMaster, RmToNode};
use bobbin_protocol::{AppId, ContainerId};
use bobbin_resource_manager::cluster::{AppRecord, Effects, Message, StreamId, Write};

/// The name of every stream that is used for one answer. Its end is left out.
pub(super) const USER: &str = "user";

#[derive(Default)]
pub(super) struct Transcript {
    pub(super) apps: Vec<AppId>,
    pub(super) names: BTreeMap<StreamId, String>,
}

impl Transcript {
    pub(super) fn lines(&mut self, Effects { writes, sends }: Effects) -> Vec<String> {
        let mut lines: Vec<_> = writes.into_iter().map(|write| self.write(write)).collect();
        for (stream, message) in sends {
            let name = self.names[&stream].clone();
            let headroom = matches!(message, Message::ToMaster(RmToMaster::Headroom(_)));
            if !headroom && (name != USER || message != Message::End) {
                lines.push(format!("{name}: {}", self.message(message)));
            }
        }
        lines
    }

    fn app(&mut self, id: AppId) -> usize {
        if !self.apps.contains(&id) {
            self.apps.push(id);
        }
        1 + self.apps.iter().position(|&known| known == id).unwrap()
    }

    fn container(&mut self, id: ContainerId) -> String {
        format!("{}.{}", self.app(id.app()), id.number)
    }

    fn write(&mut self, write: Write) -> String {
        match write {
            Write::App(id, record) => match *record {
                AppRecord::Live(_) => format!("store {}", self.app(id)),
                AppRecord::Ended(app) => format!("store {} {}", self.app(id), app.report.state),
            },
            Write::ForgetApp(id) => format!("forget {}", self.app(id)),
            Write::Node(node) => format!("store {}", node.info.name),
            Write::ForgetNode(name) => format!("forget {name}"),
        }
    }

    fn message(&mut self, message: Message) -> String {
        match message {
            Message::Refused(refusal) => format!("{:?}: {refusal}", refusal.kind),
            Message::Done => "ok".to_owned(),
            Message::Submitted { app, twin: true, .. } => format!("twin {}", self.app(app)),
            Message::Submitted { client_master: Some(id), .. } => {
                format!("be master {}", self.container(id))
            }
            Message::Submitted { app, .. } => format!("submitted {}", self.app(app)),
            Message::App(app) if app.diagnostics.is_empty() => app.state.to_string(),
            Message::App(app) => format!("{}: {}", app.state, app.diagnostics),
            Message::Log(source, _) => format!("log from {}", source.node),
            Message::Welcome(welcome) => format!("welcome {}", names(&welcome.nodes)),
            Message::LiveNodes(nodes) => format!("nodes {}", names(&nodes)),
            Message::ToMaster(message) => to_master(message),
            Message::Launch { id, .. } => format!("launch {}", self.container(id)),
            Message::ToNode(RmToNode::HeartbeatEvery(period)) => format!("beat {period:?}"),
            Message::ToNode(RmToNode::Stop { id, .. }) => format!("stop {}", self.container(id)),
            Message::ToNode(RmToNode::Acknowledge(id)) => format!("ack {}", self.container(id)),
            Message::ToNode(RmToNode::RemoveApp(id)) => format!("remove {}", self.app(id)),
            Message::End => "end".to_owned(),
            other => format!("{other:?}"),
        }
    }
}

fn to_master(message: RmToMaster) -> String {
    match message {
        RmToMaster::Granted { container, node, resources } => {
            format!("granted {container} on {node}, {}/{}", resources.cores, resources.memory)
        }
        RmToMaster::Ended { container, exit } => format!("{container} {exit}"),
        RmToMaster::Refused { containers, reason } => format!("refused {containers:?}: {reason}"),
        RmToMaster::Considered => "considered".to_owned(),
        RmToMaster::Stop(why) => format!("stop: {why}"),
        other => format!("{other:?}"),
    }
}

fn names(nodes: &[NodeInfo]) -> String {
    format!("[{}]", nodes.iter().map(|node| node.name.as_str()).collect::<Vec<_>>().join(" "))
}
