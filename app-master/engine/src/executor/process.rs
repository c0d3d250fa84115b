//! An executor in a container: it dials its master, and serves until that goes away.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bobbin_protocol::{ContainerContext, Dialer, Role};
use tokio::sync::mpsc;

use super::{Executor, Setup};
use crate::Error;
use crate::blocks::Fetcher;
use crate::helm::Helm;
use crate::ids::ExecutorId;
use crate::link::{OWN_HASH, pump, start_hashing};
use crate::wire::{Failure, Register, ToExecutor, ToMaster};

/// Serves the master at `master`, on this thread and its own.
pub(crate) fn serve(context: &ContainerContext, master: SocketAddr) -> Result<(), Error> {
    // Polling here would take the core from the driver, or from another executor, on a full node.
    let helm = Arc::new(Helm::new(Duration::ZERO)?);
    helm.keep(session(context.clone(), master, helm.clone())).map_err(|cause| {
        Error::new(format_args!("the executor cannot serve its driver at {master}: {cause}"))
    })
}

async fn session(
    context: ContainerContext,
    master: SocketAddr,
    helm: Arc<Helm>,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    start_hashing();
    let node = context.node.as_ref().ok_or("it is not on a node")?;
    let (attempt, id) = (context.id.attempt, ExecutorId(context.id.number));
    let folder = format!("attempt-{}", attempt.number);
    std::fs::create_dir_all(node.app_dir.join(&folder))?;

    let dialer = Dialer::new(&context.profile)?;
    let connection = dialer.dial(master, Role::Attempt(attempt)).await?;
    let (binary, cores) = (OWN_HASH.clone()?, context.resources.cores);
    let register = Register { executor: id, binary, node: node.name.clone(), cores };
    let (sender, mut receiver) = connection.open(&register).await?;
    let seat = receiver.reply().await?;

    let (outbox, outgoing) = mpsc::unbounded_channel();
    let executor = Executor::start(Setup {
        id,
        seat,
        node_name: node.name.to_string(),
        folder: node.app_dir.join(&folder),
        memory: context.resources.memory.0,
        fetcher: Some(Arc::new(Fetcher::new(dialer, attempt.app, folder))),
        helm: Some(helm),
        outbox: Box::new(move |message| {
            log_failures(&message);
            // If the session has ended, so is the process about to.
            let _ = outbox.send(message);
        }),
    })?;
    let receive = |messages: Vec<ToExecutor>| executor.receive(messages);
    match pump(sender, receiver, outgoing, |_| false, receive).await {
        // That is how a master says that it has finished.
        Err(error) if !error.is_transient() => Err(error.into()),
        _ => Ok(()),
    }
}

fn log_failures(message: &ToMaster) {
    let ToMaster::Finished { launch, reports, .. } = message else { return };
    for (report, task) in reports.iter().zip(launch.0..) {
        if let Err(
            Failure::Error(why)
            | Failure::Hopeless(why)
            | Failure::Fetch(_, why)
            | Failure::Unreachable(_, why),
        ) = &report.outcome
        {
            eprintln!("task {task} failed: {why}");
        }
    }
}
