//! The launcher of a gang's member. A container's environment is fixed before it is placed, so this
//! waits for the peers' addresses, and then becomes the user's command.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::time::Instant;

use anyhow::{Context, Result};
use bobbin_protocol::{ContainerContext, Dialer, Error, Role};
use serde::{Deserialize, Serialize};
use tokio::net::TcpSocket;

use crate::limits::{PAUSE, RENDEZVOUS_PATIENCE};

/// What a shell reports for a command that it cannot start.
pub(super) const NOT_STARTED: u8 = 127;

/// What a member tells its master. The reply, once all have come, is [`Variables`].
#[derive(Serialize, Deserialize)]
pub(super) struct Arrival {
    pub(super) container: u32,
    pub(super) address: SocketAddr,
}

pub(super) type Variables = BTreeMap<String, String>;

/// Waits until the whole gang has come to `master`.
pub(super) async fn meet(master: SocketAddr, own: &ContainerContext) -> Result<Variables> {
    let node = own.node.as_ref().context("a gang's member must run on a node")?;
    // Held until all have come, so that no two members on a machine get the same port. It must not
    // listen, or it would take the call of a peer that has started first.
    let ip = node.address.ip();
    let port = if ip.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    port.bind((ip, 0).into()).with_context(|| format!("cannot find a free port at {ip}"))?;
    let arrival = Arrival { container: own.id.number, address: port.local_addr()? };
    let (dialer, mut reached) = (Dialer::new(&own.profile)?, Instant::now());
    let variables = loop {
        let outcome: Result<Variables, Error> =
            match dialer.dial(master, Role::Attempt(own.id.attempt)).await {
                Ok(connection) => {
                    let reply = async { connection.open(&arrival).await?.1.reply().await }.await;
                    reached = Instant::now();
                    reply
                }
                Err(error) => Err(error),
            };
        match outcome {
            Err(error) if error.is_transient() && reached.elapsed() < RENDEZVOUS_PATIENCE => {
                tokio::time::sleep(PAUSE).await;
            }
            other => break other.context("cannot learn the addresses of its gang")?,
        }
    };
    dialer.close().await;
    Ok(variables)
}

/// Becomes the command, or says why not and gives the exit code.
pub(super) fn exec(program: &str, args: &[String], variables: Variables) -> u8 {
    let error = std::process::Command::new(program).args(args).envs(variables).exec();
    eprintln!("cannot start {program}: {error}: install it on every node, or ship it");
    NOT_STARTED
}
