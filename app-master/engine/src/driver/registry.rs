//! Admits executors, and carries their messages.

use std::sync::Arc;

use bobbin_protocol::{Incoming, Listener, Refusal, RefusalKind, Role};
use tokio::sync::mpsc;

use super::session::Master;
use crate::Error;
use crate::dag::Fault;
use crate::link::{OWN_HASH, pump};
use crate::wire::{Register, Seat, ToExecutor, ToMaster};

pub(super) async fn serve(master: &Arc<Master>, listener: &Listener) {
    while let Some(incoming) = listener.accept().await {
        tokio::spawn(attend(master.clone(), incoming));
    }
}

async fn attend(master: Arc<Master>, incoming: Incoming) -> Option<()> {
    let connection = incoming.handshake().await.ok()?;
    if *connection.peer() != Role::Attempt(master.own.id.attempt) {
        connection.close();
        return None;
    }
    let (mut sender, mut receiver) = connection.accept().await?;
    let register: Register = receiver.request(&mut sender).await?;
    let (id, (link, outgoing)) = (register.executor, mpsc::unbounded_channel());
    let seat = match admit(&master, register, link) {
        Ok(seat) => seat,
        Err(why) => {
            sender.refuse(Refusal::new(RefusalKind::Invalid, why.to_string())).await.ok()?;
            sender.finish().await;
            return None;
        }
    };
    let receive = |messages: Vec<ToMaster>| {
        master.hub.change(|state| messages.into_iter().for_each(|one| state.dag.receive(id, one)));
        master.hub.news.notify_waiters();
    };
    let session = async {
        sender.reply(Ok(seat)).await?;
        let can_wait = |message: &_| matches!(message, ToExecutor::DropPlan(_));
        pump(sender, receiver, outgoing, can_wait, receive).await
    };
    let cause = session.await.err().map_or("it hung up".to_owned(), |cause| cause.to_string());
    // Usually the RM has said by now how it ended.
    master.steer(|fleet, state| {
        if state.links.contains_key(&id) {
            master.rm.release([id.0]);
            state.lose(id, &format!("stopped answering ({cause})"), Fault::Tasks);
            fleet.forget(id.0);
        }
    });
    Some(())
}

fn admit(
    master: &Master,
    Register { executor, binary, node, cores }: Register,
    link: mpsc::UnboundedSender<ToExecutor>,
) -> Result<Seat, Error> {
    if binary != OWN_HASH.clone()? {
        return Err(Error::new(
            "the driver runs another binary than the one that was submitted: submit it again",
        ));
    }
    let seat = master.steer(|fleet, state| {
        let slots = fleet.register(executor.0, &node, cores, master.hub.now())?;
        let seat = state.dag.add_executor(executor, node.as_str(), slots)?;
        state.links.insert(executor, Box::new(move |message| drop(link.send(message))));
        Some(seat)
    });
    seat.ok_or_else(|| Error::new("the driver no longer wants this executor"))
}
