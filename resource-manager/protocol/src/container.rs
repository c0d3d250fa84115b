//! What a container is told about itself.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::profile::{read_versioned, write_versioned};
use crate::{ContainerId, Error, NodeName, Profile, Resources};

/// The environment variable that names a process's [`ContainerContext`] file.
pub const CONTEXT_VARIABLE: &str = "BOBBIN_CONTAINER";

/// Written for each container by its NM, and for a client-mode master by its submitter.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ContainerContext {
    /// This container.
    pub id: ContainerId,
    /// What it was granted.
    pub resources: Resources,
    /// The cluster, with the credential of this container's attempt.
    pub profile: Profile,
    /// Where it runs; nothing for a client-mode master.
    pub node: Option<HostNode>,
}

/// The node that a container runs on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostNode {
    /// The node's name.
    pub name: NodeName,
    /// Where other machines reach its NM. A listener in the container binds the same IP address.
    pub address: SocketAddr,
    /// The application's folder on this node. It outlives the container, lasts as long as the
    /// application, and is what [`NodeRequest::ReadRanges`](crate::messages::NodeRequest) serves.
    pub app_dir: PathBuf,
}

impl HostNode {
    /// A node of these parts.
    pub fn new(name: NodeName, address: SocketAddr, app_dir: PathBuf) -> Self {
        Self { name, address, app_dir }
    }
}

impl ContainerContext {
    /// A context of these parts.
    pub fn new(
        id: ContainerId,
        resources: Resources,
        profile: Profile,
        node: Option<HostNode>,
    ) -> Self {
        Self { id, resources, profile, node }
    }

    /// This process's context, or nothing if it was not started by a cluster.
    pub fn from_env() -> Result<Option<Self>, Error> {
        std::env::var_os(CONTEXT_VARIABLE).map(|path| Self::load(Path::new(&path))).transpose()
    }

    /// Reads a context.
    pub fn load(path: &Path) -> Result<Self, Error> {
        read_versioned(path, "container context")
    }

    /// Writes the context so that only its owner can read it. It is not synced: no container
    /// outlives its machine.
    pub fn save(&self, path: &Path) -> Result<(), Error> {
        write_versioned(path, self, false)
    }
}
