//! One task a stream: it turns frames into the core's events, and the core's messages into frames.

use std::sync::Arc;

use bobbin_protocol::messages::{AppReport, Launch, RmRequest, RmToMaster, RmToNode, Submitted};
use bobbin_protocol::{
    AttemptId, Credential, Error, Receiver, Refusal, RefusalKind, Role, Sender, Ticket, Validity,
};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::{Services, archiving, backups, transfer};
use crate::Config;
use crate::cluster::{Event, Message, StreamId, abridge, authorize, user_name};
use crate::limits::{STALL_TIMEOUT, SUBMISSION_BYTES};
use crate::store::records::encode;

pub(super) async fn serve(
    services: &Services,
    stream: StreamId,
    (role, validity, ticket): (Role, Validity, Ticket),
    mut sender: Sender,
    mut receiver: Receiver,
) -> Result<(), Error> {
    let request = tokio::time::timeout(STALL_TIMEOUT, receiver.request(&mut sender)).await;
    let Ok(Some(request)) = request else { return Ok(()) };
    if let Err(refusal) = authorize(&role, &request) {
        return sender.refuse(refusal).await;
    }
    if archiving::concerns(&request) {
        return archiving::serve(&services.archive, (role, request), sender, receiver).await;
    }
    let blobs = &services.blobs;
    match &request {
        &RmRequest::Upload { hash, len } => {
            let _turn = ticket.upload_turn().await;
            return transfer::upload(blobs, user_name(&role), (hash, len), sender, receiver).await;
        }
        &RmRequest::Download(hash) => return transfer::download(blobs, hash, sender).await,
        RmRequest::Leader => return sender.reply(Ok(services.epoch)).await,
        RmRequest::Backup => return backups::send(services, sender).await,
        RmRequest::Issue { .. } | RmRequest::Revoke(_) | RmRequest::Profiles | RmRequest::Renew => {
            return super::profiles::serve(services, request, sender).await;
        }
        &RmRequest::Token(lifetime) => {
            return sender.reply(services.tokens.issue((role, validity), lifetime)).await;
        }
        &RmRequest::ReadOnlyToken { replace } => {
            return sender.reply(services.tokens.reveal(replace).await).await;
        }
        RmRequest::Submit(submission) => {
            if let len @ SUBMISSION_BYTES.. = encode(submission).len() {
                let message = format!(
                    "the submission takes {len} bytes, and the limit is {SUBMISSION_BYTES}: put \
                     long arguments and variables in a --file"
                );
                return sender.refuse(Refusal::new(RefusalKind::Invalid, message)).await;
            }
            if let Some(file) = blobs.missing(user_name(&role), &submission.command) {
                let message = format!("`{:.255}` has not been uploaded: submit again", file.name);
                return sender.refuse(Refusal::new(RefusalKind::NotFound, message)).await;
            }
        }
        _ => {}
    }

    let is_list = matches!(request, RmRequest::List | RmRequest::Nodes | RmRequest::Queues);
    let _turn = if is_list { Some(ticket.list_turn().await) } else { None };
    let from_node = matches!(request, RmRequest::NodeSession(_));
    let from_master = matches!(request, RmRequest::MasterSession);
    let event = match request {
        RmRequest::Reload => match read_settings(services).await {
            Ok(config) => Event::Reload(stream, Box::new(config)),
            Err(why) => return sender.refuse(Refusal::new(RefusalKind::Invalid, why)).await,
        },
        request => Event::Request { stream, role, request },
    };
    let messages = services.host.open(stream, event).await;
    let writer = write(services, sender, messages);
    if from_node {
        session(services, stream, receiver, Event::FromNode, writer).await;
    } else if from_master {
        session(services, stream, receiver, Event::FromMaster, writer).await;
    } else {
        let _ = writer.await;
    }
    services.host.tell(Event::Closed(stream)).await;
    Ok(())
}

async fn read_settings(services: &Services) -> Result<Config, String> {
    let path = services.config_file.clone().ok_or(
        "the resource manager was started with no settings file: restart it with --config FILE",
    )?;
    let loaded = tokio::task::spawn_blocking(move || Config::load(&path)).await;
    loaded.map_err(|error| error.to_string())?.map_err(|error| format!("{error:#}"))
}

/// Runs both halves of a session until the core or the peer ends it.
async fn session<T: DeserializeOwned>(
    services: &Services,
    stream: StreamId,
    mut receiver: Receiver,
    event: fn(StreamId, T) -> Event,
    writer: impl Future<Output = Result<(), Error>>,
) {
    let reader = async {
        while let Ok(Some(message)) = receiver.recv_known().await {
            services.host.tell(event(stream, message)).await;
        }
        services.host.tell(Event::Closed(stream)).await;
    };
    tokio::pin!(reader, writer);
    tokio::select! {
        // The core's outbox closes next, so the writer ends between frames.
        () = &mut reader => drop(writer.await),
        // A peer that has stopped listening may have last words that are not yet read.
        written = &mut writer => if written.is_err() {
            let _ = tokio::time::timeout(STALL_TIMEOUT, reader).await;
        },
    }
}

async fn write(
    services: &Services,
    mut sender: Sender,
    mut messages: mpsc::Receiver<Message>,
) -> Result<(), Error> {
    let (mut digest, mut to_node) = (services.tokens.read_only.digest(), false);
    digest.mark_changed();
    let mut issued = None;
    loop {
        let message = tokio::select! {
            biased;
            Ok(()) = digest.changed(), if to_node => {
                Some(Message::ToNode(RmToNode::ReadOnlyDigest(*digest.borrow())))
            }
            message = messages.recv() => message,
            () = sender.abandoned() => return Err(Error::Lost("nobody is reading".to_owned())),
        };
        let Some(mut message) = message else { return Ok(()) };
        to_node |= matches!(message, Message::ToNode(_));
        // Only the latest report is of use to a watcher.
        while let (Message::App(_), false) = (&message, messages.is_empty()) {
            message = messages.try_recv().unwrap_or(message);
        }
        send(services, &mut sender, message, &mut issued).await?;
    }
}

/// `issued` is the credential of the stream's last launch, which the next often needs too.
async fn send(
    services: &Services,
    sender: &mut Sender,
    message: Message,
    issued: &mut Option<(AttemptId, Credential)>,
) -> Result<(), Error> {
    match message {
        Message::Refused(refusal) => sender.refuse(refusal).await,
        Message::Done => sender.reply(Ok(())).await,
        Message::Submitted { app, twin, client_master } => {
            let client_master = client_master.map(|id| Ok((id, credential(services, id.attempt)?)));
            let submitted = |client_master| Submitted { app, twin, client_master };
            sender.reply(client_master.transpose().map(submitted)).await
        }
        Message::App(report) => sender.reply(Ok(report)).await,
        Message::Apps(reports) => send_list(sender, reports).await,
        Message::Nodes(reports) => sender.reply(Ok(reports)).await,
        Message::Queues(reports) => sender.reply(Ok(reports)).await,
        Message::Reloaded(notes) => sender.reply(Ok(notes)).await,
        Message::Log(source, request) => services.logs.relay(source, request, sender).await,
        Message::Welcome(welcome) => sender.reply(Ok(welcome)).await,
        Message::LiveNodes(nodes) => sender.send(&RmToMaster::Nodes(nodes.to_vec())).await,
        Message::ToMaster(message) => sender.send(&message).await,
        Message::ToNode(message) => sender.send(&message).await,
        Message::Launch { id, user, resources, counted, command } => {
            let known = issued.take().filter(|(attempt, _)| *attempt == id.attempt);
            let known = known.map(|(_, credential)| Ok(credential));
            let credential = known.unwrap_or_else(|| credential(services, id.attempt))?;
            *issued = Some((id.attempt, credential.clone()));
            let (user, command) = (user.to_string(), Arc::unwrap_or_clone(command));
            let launch = Launch { id, user, resources, counted, command, credential };
            sender.send(&RmToNode::Launch(Box::new(launch))).await
        }
        Message::End => Ok(()),
    }
}

/// A list that is too long for a frame goes without its longest parts.
async fn send_list(sender: &mut Sender, mut reports: Vec<AppReport>) -> Result<(), Error> {
    match sender.reply(Ok(&reports)).await {
        Err(Error::Oversized { .. }) => {
            reports.iter_mut().for_each(abridge);
            sender.reply(Ok(reports)).await
        }
        sent => sent,
    }
}

fn credential(services: &Services, attempt: AttemptId) -> Result<Credential, Refusal> {
    let issued = services.authority.issue(&Role::Attempt(attempt));
    issued.map_err(|error| Refusal::new(RefusalKind::Failed, error.to_string()))
}
