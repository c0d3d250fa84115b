//! The one loop that owns the core: it feeds it events, and carries out its effects in order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use bobbin_protocol::messages::RmRequest;
use tokio::sync::{mpsc, oneshot};

use crate::blobs::Blobs;
use crate::cluster::{Census, Cluster, Effects, Event, Message, StreamId, Write};
use crate::limits;
use crate::store::Store;

/// Unix milliseconds that never go back, whatever is done to the system's clock.
pub(super) struct Clock {
    started: Instant,
    unix: Duration,
}

impl Clock {
    pub(super) fn start() -> Self {
        Self { started: Instant::now(), unix: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    pub(super) fn now(&self) -> u64 {
        (self.unix + self.started.elapsed()).as_millis() as u64
    }
}

enum Input {
    Outbox(StreamId, mpsc::Sender<Message>),
    Event(Event),
    Census(oneshot::Sender<Census>),
}

/// How the other tasks reach the loop. What is sent after it has ended is dropped.
pub(super) struct HostHandle {
    inputs: mpsc::Sender<Input>,
}

impl HostHandle {
    /// Hands the core a stream's first event. [`Event::Closed`] must follow when it is done with.
    pub(super) async fn open(&self, stream: StreamId, event: Event) -> mpsc::Receiver<Message> {
        let (outbox, messages) = mpsc::channel(match event {
            Event::Request { request: RmRequest::Watch(_), .. } => limits::WATCH_BACKLOG,
            _ => limits::SESSION_BACKLOG,
        });
        let _ = self.inputs.send(Input::Outbox(stream, outbox)).await;
        self.tell(event).await;
        messages
    }

    pub(super) async fn tell(&self, event: Event) {
        let _ = self.inputs.send(Input::Event(event)).await;
    }

    pub(super) async fn census(&self) -> Option<Census> {
        let (reply, census) = oneshot::channel();
        self.inputs.send(Input::Census(reply)).await.ok()?;
        census.await.ok()
    }
}

pub(super) struct Host {
    cluster: Cluster,
    store: Arc<Store>,
    blobs: Arc<Blobs>,
    clock: Clock,
    inputs: mpsc::Receiver<Input>,
    outboxes: HashMap<StreamId, mpsc::Sender<Message>>,
}

impl Host {
    pub(super) fn new(
        cluster: Cluster,
        store: Store,
        blobs: Arc<Blobs>,
        clock: Clock,
    ) -> (Self, HostHandle) {
        let (sender, inputs) = mpsc::channel(limits::QUEUED_EVENTS);
        let (store, outboxes) = (Arc::new(store), HashMap::new());
        let host = Self { cluster, store, blobs, clock, inputs, outboxes };
        (host, HostHandle { inputs: sender })
    }

    /// Whatever arrives during one commit shares the next. It stops only between steps.
    pub(super) async fn run(&mut self, stop: impl Future<Output = ()>) -> Result<()> {
        let mut stop = std::pin::pin!(stop);
        let mut inputs = Vec::new();
        loop {
            let events: Vec<_> = inputs.drain(..).filter_map(|input| self.take(input)).collect();
            let effects = self.cluster.step(events, self.clock.now());
            self.carry_out(effects).await?;
            let sleep = self.cluster.next_step_in();
            tokio::select! {
                () = &mut stop => return Ok(()),
                _ = self.inputs.recv_many(&mut inputs, limits::QUEUED_EVENTS) => {}
                () = tokio::time::sleep(sleep.unwrap_or_default()), if sleep.is_some() => {}
            }
        }
    }

    fn take(&mut self, input: Input) -> Option<Event> {
        match input {
            Input::Outbox(stream, outbox) => drop(self.outboxes.insert(stream, outbox)),
            Input::Census(reply) => drop(reply.send(self.cluster.census())),
            Input::Event(event) => {
                if let Event::Closed(stream) = &event {
                    self.outboxes.remove(stream);
                }
                return Some(event);
            }
        }
        None
    }

    async fn carry_out(&mut self, Effects { writes, sends }: Effects) -> Result<()> {
        for write in &writes {
            match write {
                Write::App(id, record) => self.blobs.pin(*id, record.command()),
                Write::ForgetApp(id) => self.blobs.pin(*id, None),
                Write::Node(_) | Write::ForgetNode(_) => {}
            }
        }
        if !writes.is_empty() {
            let store = self.store.clone();
            tokio::task::spawn_blocking(move || store.commit(&writes)).await??;
        }
        for (stream, message) in sends {
            let Some(outbox) = self.outboxes.get(&stream) else { continue };
            // A peer that falls too far behind loses its stream, and is told afresh on its next.
            if matches!(message, Message::End) || outbox.try_send(message).is_err() {
                self.outboxes.remove(&stream);
            }
        }
        Ok(())
    }
}
