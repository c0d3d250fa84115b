//! Asking for the memory that events will need before they are handled. It decides nothing.
//!
//! The books of a large cluster fit no processor's cache, and an event leads through them from one
//! pointer to the next. Taking each hop for several events together lets those waits overlap.

use std::sync::Arc;

use bobbin_protocol::messages::{ContainerState, HeldContainer, MasterToRm, NodeToRm};
use bobbin_protocol::{AppId, ContainerId};
use smallvec::SmallVec;

use super::app::App;
use super::node::Node;
use super::{Cluster, Event, Stream};
use crate::limits::{LOOKAHEAD_EVENTS, PREFETCHED_BYTES};

const CACHE_LINE: usize = 64;

/// Starts to bring a value into the processor's cache, or the beginning of a large one.
#[inline]
pub(super) fn prefetch<T: ?Sized>(value: &T) {
    prefetch_bytes(std::ptr::from_ref(value).cast(), size_of_val(value).min(PREFETCHED_BYTES));
}

/// The same for the count of a value's owners, which lies just before it.
#[inline]
pub(super) fn prefetch_count<T>(shared: &Arc<T>) {
    prefetch_bytes(Arc::as_ptr(shared).cast::<usize>().wrapping_sub(2).cast(), 1);
}

#[inline]
fn prefetch_bytes(start: *const i8, len: usize) {
    let skew = start.addr() % CACHE_LINE;
    for offset in (0..skew + len).step_by(CACHE_LINE) {
        let _line = start.wrapping_sub(skew).wrapping_add(offset);
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 has SSE, and a prefetch reads nothing, whatever the address.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_line);
        }
    }
}

/// What one event is about.
#[derive(Clone, Copy)]
enum Subject<'a> {
    Start(&'a App, u32),
    End(&'a App, ContainerId, &'a Node),
    Acknowledgement(&'a App, u32),
    Want(&'a App),
}

type Few<T> = SmallVec<[T; LOOKAHEAD_EVENTS]>;

impl Cluster {
    /// Asks for what the first few of `events` will need.
    pub(super) fn look_ahead(&self, events: &[Event]) {
        let stream = |event: &Event| match event {
            Event::FromNode(stream, _) | Event::FromMaster(stream, _) => self.streams.get(stream),
            _ => None,
        };
        let streams: Few<_> = events.iter().take(LOOKAHEAD_EVENTS).map(stream).collect();
        let node = |stream: &Option<&Stream>| match stream {
            Some(Stream::Node(name)) => self.nodes.get(name),
            _ => None,
        };
        let nodes: Few<_> = streams.iter().map(node).collect();
        let subjects = events.iter().zip(streams).zip(nodes);
        let subjects: Few<_> =
            subjects.filter_map(|((it, on), from)| self.subject(it, on?, from)).collect();
        for subject in &subjects {
            match subject {
                Subject::Start(app, _) => {
                    app.containers.prefetch_last_key();
                    app.asks.latest().into_iter().for_each(|it| prefetch(&it.command));
                }
                Subject::Acknowledgement(app, _) => app.containers.prefetch_keys(),
                Subject::End(app, _, node) => {
                    app.containers.prefetch_keys();
                    node.containers.prefetch_keys();
                }
                Subject::Want(app) => app.asks.prefetch(),
            }
        }
        for subject in &subjects {
            match subject {
                Subject::Start(app, number) => {
                    app.containers.prefetch_value(number);
                    app.asks.prefetch_command();
                }
                Subject::End(app, id, node) => {
                    app.containers.prefetch_value(&id.number);
                    node.containers.prefetch_value(id);
                }
                Subject::Acknowledgement(app, number) => {
                    app.containers.prefetch_value(number);
                    app.history.front().into_iter().for_each(prefetch);
                }
                Subject::Want(app) => {
                    app.asks.prefetch_next();
                    app.containers.prefetch_vacancy();
                }
            }
        }
        for subject in subjects {
            if let Subject::Acknowledgement(app, number) = subject {
                let node =
                    app.containers.get(&number).and_then(|it| self.nodes.get(&it.report.node));
                node.into_iter().for_each(|node| prefetch(&node.link));
            }
        }
    }

    /// It also takes the first hop.
    fn subject<'a>(
        &'a self,
        event: &Event,
        stream: &Stream,
        node: Option<&'a Node>,
    ) -> Option<Subject<'a>> {
        let app = |id| self.apps.get(&id).inspect(|app| app.prefetch());
        match (event, stream) {
            (Event::FromNode(_, message), _) => {
                let node = node.inspect(|node| prefetch(&node.patience))?;
                let NodeToRm::Changed(HeldContainer { id, state, .. }) = message else {
                    return None;
                };
                if !matches!(state, ContainerState::Ended(_)) {
                    return Some(Subject::Start(app(id.app())?, id.number));
                }
                prefetch(node);
                Some(Subject::End(app(id.app())?, *id, node))
            }
            (Event::FromMaster(_, MasterToRm::Want(wants)), &Stream::Master(id)) => {
                prefetch(&wants[..]);
                app(id).map(Subject::Want)
            }
            (Event::FromMaster(_, MasterToRm::Acknowledge(numbers)), &Stream::Master(id)) => {
                Some(Subject::Acknowledgement(app(id)?, *numbers.first()?))
            }
            _ => None,
        }
    }

    /// These live applications, with the first request of each asked for ahead.
    pub(super) fn looking_ahead<'a>(&'a self, ids: &'a [AppId]) -> impl Iterator<Item = &'a App> {
        ids.chunks(LOOKAHEAD_EVENTS).flat_map(|ids| {
            let apps: Few<_> = ids.iter().map(|id| &self.apps[id]).collect();
            apps.iter().for_each(|app| app.prefetch());
            apps.iter().for_each(|app| prefetch(&app.submission.queue));
            apps.iter().for_each(|app| app.asks.prefetch());
            apps.iter().for_each(|app| app.asks.prefetch_first());
            apps
        })
    }

    /// Asks for what a grant to `app` will need, and for the nodes that the next ones will.
    pub(super) fn look_ahead_to_grant(&self, app: &App) {
        app.prefetch();
        let ranked = self.nodes.index().ranked.keys();
        let mut nodes = ranked.filter_map(|(_, _, name)| self.nodes.get(name));
        let (first, second, third) = (nodes.next(), nodes.next(), nodes.next());
        third.into_iter().for_each(prefetch);
        if let Some(node) = second {
            node.containers.prefetch_keys();
            node.containers.prefetch_vacancy();
        }
        app.asks.prefetch();
        app.containers.prefetch_vacancy();
        let word = |node: &Node| app.nodes.as_slice().get(node.number / usize::BITS as usize);
        first.and_then(word).into_iter().for_each(prefetch);
        app.asks.prefetch_first();
    }
}

impl App {
    fn prefetch(&self) {
        prefetch_bytes(std::ptr::from_ref(self).cast(), std::mem::offset_of!(App, submission));
    }
}
