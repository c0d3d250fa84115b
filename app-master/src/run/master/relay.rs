//! Copies containers' output from their nodes to the master's own, which its submitter follows.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use bobbin_protocol::limits::{CHUNK_BYTES, LOG_HEAD_BYTES, LOG_TAIL_BYTES, STREAMS};
use bobbin_protocol::messages::{Exit, LogRequest, LogStream, NodeInfo};
use bobbin_protocol::{ContainerId, Dialer, Error, NodeClient, NodeName, RefusalKind};
use tokio::sync::{SetOnce, watch};
use tokio::time::{Instant, sleep, timeout};

use super::lines::{Lines, Style};
use crate::limits::{FOLLOW_AFTER, OUTPUT_PATIENCE, PAUSE};

type Connections = Arc<tokio::sync::Mutex<Vec<Arc<NodeClient>>>>;

pub(super) struct Relay {
    dialer: Dialer,
    nodes: watch::Sender<BTreeMap<NodeName, SocketAddr>>,
    connections: Mutex<BTreeMap<SocketAddr, Connections>>,
}

/// A container whose output is to be copied.
pub(super) struct Source {
    pub(super) id: ContainerId,
    pub(super) node: NodeName,
    pub(super) style: Style,
    pub(super) exit: SetOnce<Exit>,
}

/// How much of a container's output was passed on.
pub(super) enum Copied {
    Whole,
    /// All but a part that was over its node's cap.
    Capped,
    /// All that had come when its node was lost.
    UntilNodeLost,
}

impl Relay {
    pub(super) fn new(dialer: Dialer) -> Self {
        Self { dialer, nodes: watch::Sender::default(), connections: Mutex::default() }
    }

    pub(super) fn set_nodes(&self, nodes: &[NodeInfo]) {
        let live: BTreeMap<_, _> = nodes.iter().map(|it| (it.name.clone(), it.address)).collect();
        self.nodes.send_replace(live);
    }

    /// Returns once the container has ended and its output has been passed on, or cannot be.
    pub(super) async fn copy(&self, source: &Source) -> Result<Copied> {
        // Either way the next step is the same.
        let _ = timeout(FOLLOW_AFTER, source.exit.wait()).await;
        let mut lines = [(); 2].map(|()| Lines::new(source.style.clone()));
        let [stdout, stderr] = &mut lines;
        let both = async {
            let stdout = self.copy_stream(source, LogStream::Stdout, stdout);
            let (out, err) =
                tokio::join!(stdout, self.copy_stream(source, LogStream::Stderr, stderr));
            let capped = out?.max(err?) > LOG_HEAD_BYTES + LOG_TAIL_BYTES as u64;
            Ok(if capped { Copied::Capped } else { Copied::Whole })
        };
        let mut nodes = self.nodes.subscribe();
        let lost = async {
            if *source.exit.wait().await != Exit::NodeLost {
                let _ = nodes.wait_for(|nodes| !nodes.contains_key(&source.node)).await;
            }
        };
        let copied = tokio::select! {
            copied = both => copied,
            () = lost => Ok(Copied::UntilNodeLost),
        };
        source.exit.wait().await;
        if let Style::Lines(_) = source.style {
            write(LogStream::Stdout, |out| stdout.finish(out))?;
        }
        // The master's own words come next.
        write(LogStream::Stderr, |out| stderr.finish(out))?;
        copied
    }

    /// Gives the length of the log.
    async fn copy_stream(
        &self,
        source: &Source,
        stream: LogStream,
        lines: &mut Lines,
    ) -> Result<u64> {
        let mut request = LogRequest { container: source.id, stream, offset: 0, follow: true };
        // Since when the output of a container that has ended has been out of reach.
        let mut out_of_reach = None;
        loop {
            let (exit, offset) = (source.exit.get(), request.offset);
            request.follow = exit.is_none();
            let error = match self.read(&source.node, &mut request, lines).await? {
                Ok(()) if exit.is_some() => return Ok(request.offset),
                // Only a read that began after the end is sure to have it all.
                Ok(()) => {
                    source.exit.wait().await;
                    continue;
                }
                Err(error) => error,
            };
            let missing = matches!(&error, Error::Refused(it) if it.kind == RefusalKind::NotFound);
            match exit {
                // Its node may have yet to hear of it.
                None => drop(timeout(PAUSE, source.exit.wait()).await),
                Some(Exit::NotStarted(_) | Exit::Stopped(_)) if missing => return Ok(0),
                Some(_) => {
                    out_of_reach = out_of_reach.filter(|_| request.offset == offset);
                    let since = out_of_reach.get_or_insert_with(Instant::now);
                    if !error.is_transient() || since.elapsed() > OUTPUT_PATIENCE {
                        return Err(error.into());
                    }
                    sleep(PAUSE).await;
                }
            }
        }
    }

    /// Makes one request, and advances its offset. The outer error is a failure to write.
    async fn read(
        &self,
        node: &NodeName,
        request: &mut LogRequest,
        lines: &mut Lines,
    ) -> Result<Result<(), Error>> {
        let opened = async {
            let client = self.client(node).await?;
            Ok((client.read_log(*request).await?, client))
        };
        let (mut log, _in_use) = match opened.await {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            match log.next().await {
                Ok(Some(bytes)) => {
                    request.offset += bytes.len() as u64;
                    write(request.stream, |out| lines.push(&bytes, out))?;
                }
                other => return Ok(other.map(drop)),
            }
        }
    }

    /// A connection to the node that has room for one more stream for as long as it is held.
    async fn client(&self, node: &NodeName) -> Result<Arc<NodeClient>, Error> {
        let address = self.nodes.borrow().get(node).copied();
        let address = address.ok_or_else(|| Error::Lost(format!("node {node} has gone")))?;
        let connections = {
            let mut all = self.connections.lock().unwrap_or_else(PoisonError::into_inner);
            all.entry(address).or_default().clone()
        };
        let mut open = connections.lock().await;
        open.retain(|client| !client.connection().is_closed());
        // A peer gives streams back in batches, so a connection is never filled.
        let roomy = open.iter().find(|client| Arc::strong_count(client) < STREAMS as usize / 2);
        if let Some(client) = roomy {
            return Ok(client.clone());
        }
        let client = Arc::new(NodeClient::connect(&self.dialer, address).await?);
        open.push(client.clone());
        Ok(client)
    }

    /// Tells the nodes that nothing more is read.
    pub(super) async fn close(&self) {
        self.dialer.close().await;
    }
}

/// Writes without yielding, so that nothing comes between the parts of a line. It blocks only for
/// as long as the node takes to log it.
fn write(
    stream: LogStream,
    text: impl FnOnce(&mut BufWriter<Box<dyn Write>>) -> io::Result<()>,
) -> Result<()> {
    let out: Box<dyn Write> = match stream {
        LogStream::Stdout => Box::new(io::stdout()),
        LogStream::Stderr => Box::new(io::stderr()),
    };
    let mut out = BufWriter::with_capacity(CHUNK_BYTES, out);
    text(&mut out).and_then(|()| out.flush()).context("the master cannot pass it on")
}
