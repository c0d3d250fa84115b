//! What a submitter tells the generic master. It has no version, since both are one binary.

use anyhow::{Context, Result};
use bobbin_protocol::Resources;
use bobbin_protocol::messages::{Command, Shape};
use serde::{Deserialize, Serialize};

use crate::limits::ARGUMENT_BYTES;

#[derive(Serialize, Deserialize)]
pub(super) struct Plan {
    /// Only a gang has more than one.
    pub(super) roles: Vec<Role>,
    pub(super) gang: bool,
    pub(super) retries: u32,
    pub(super) fail_fast: bool,
    pub(super) tag: bool,
}

/// Copies of one command.
#[derive(Serialize, Deserialize)]
pub(super) struct Role {
    /// Only the roles of a spec have names.
    pub(super) name: Option<String>,
    pub(super) command: Command,
    pub(super) shape: Shape,
    pub(super) most: Resources,
    /// Whether the application waits for it. The others are stopped at the end.
    pub(super) awaited: bool,
}

impl Plan {
    /// How many containers it has in all.
    pub(super) fn count(&self) -> u64 {
        self.roles.iter().map(|role| u64::from(role.shape.count)).sum()
    }

    pub(super) fn to_args(&self) -> Vec<String> {
        let json = serde_json::to_string(self).expect("a plan's maps have strings for keys");
        let (mut rest, mut args) = (json.as_str(), Vec::new());
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(rest.floor_char_boundary(ARGUMENT_BYTES));
            args.push(piece.to_owned());
            rest = after;
        }
        args
    }

    pub(super) fn from_args(args: &[String]) -> Result<Self> {
        serde_json::from_str(&args.concat()).context("the master cannot read its plan")
    }
}

/// The variable that holds the addresses of the role of this name.
pub(super) fn peers_variable(role: &str) -> String {
    format!("BOBBIN_PEERS_{}", role.to_ascii_uppercase().replace('-', "_"))
}
