//! Where a gang's members learn each other's addresses.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bobbin_protocol::{ContainerContext, Error, Incoming, Listener, Role};
use tokio::sync::watch;

use crate::run::member::{Arrival, Variables};
use crate::run::plan::peers_variable;

pub(super) struct Rendezvous {
    address: SocketAddr,
    round: watch::Sender<Round>,
}

#[derive(Default)]
struct Round {
    /// Each member's role, by its container. The containers of a role are in the order of rank.
    members: BTreeMap<u32, Option<String>>,
    addresses: BTreeMap<u32, SocketAddr>,
}

impl Rendezvous {
    /// Serves the containers of `own`'s attempt at `address`.
    pub(super) fn open(address: SocketAddr, own: &ContainerContext) -> Result<Self, Error> {
        let listener = Listener::bind(address, &own.profile)?;
        let this = Self { address: listener.address(), round: watch::Sender::default() };
        let (round, role) = (this.round.clone(), Role::Attempt(own.id.attempt));
        tokio::spawn(async move {
            while let Some(incoming) = listener.accept().await {
                tokio::spawn(serve(incoming, role.clone(), round.clone()));
            }
        });
        Ok(this)
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    /// Begins a round of these containers, each with its role's name.
    pub(super) fn expect(&self, members: BTreeMap<u32, Option<String>>) {
        self.round.send_replace(Round { members, addresses: BTreeMap::new() });
    }
}

/// A member that gets no answer asks again, or is stopped with its gang.
async fn serve(incoming: Incoming, role: Role, round: watch::Sender<Round>) -> Option<()> {
    let connection = incoming.handshake().await.ok().filter(|it| *it.peer() == role)?;
    let (mut sender, mut receiver) = connection.accept().await?;
    let Arrival { container, address } = receiver.request(&mut sender).await?;
    round.send_if_modified(|round| {
        if round.members.contains_key(&container) {
            round.addresses.insert(container, address);
        }
        round.is_complete()
    });
    let settled = |round: &Round| round.is_complete() || !round.members.contains_key(&container);
    let variables = round.subscribe().wait_for(settled).await.ok()?.variables(container)?;
    sender.reply(Ok(variables)).await.ok()?;
    sender.finish().await;
    Some(())
}

impl Round {
    fn is_complete(&self) -> bool {
        self.addresses.len() == self.members.len()
    }

    fn variables(&self, container: u32) -> Option<Variables> {
        let (own_role, own) = (self.members.get(&container)?, self.addresses.get(&container)?);
        let mut roles = BTreeMap::<&Option<String>, Vec<String>>::new();
        for (role, address) in self.members.values().zip(self.addresses.values()) {
            roles.entry(role).or_default().push(address.to_string());
        }
        let mut variables = Variables::from([
            ("BOBBIN_HOST".to_owned(), own.ip().to_string()),
            ("BOBBIN_PORT".to_owned(), own.port().to_string()),
            ("BOBBIN_PEERS".to_owned(), roles[own_role].join(",")),
        ]);
        for (role, addresses) in roles {
            variables
                .extend(role.as_deref().map(|name| (peers_variable(name), addresses.join(","))));
        }
        Some(variables)
    }
}
