//! What every process of a Bobbin cluster shares: ids, resources, messages, identity, the QUIC
//! transport, and the clients of the resource manager (RM) and the node managers (NMs).
//!
//! Job binaries link this crate and outlive upgrades of the daemons, so what is in [`messages`]
//! only ever grows. Nothing here knows of RDDs, stages or tasks.

#[cfg(feature = "authority")]
mod authority;
mod client;
mod container;
#[cfg(any(test, fuzzing))]
mod decoders;
mod error;
mod frame;
mod identity;
mod ids;
// What is hidden here serves Bobbin's own programs, and is not promised.
#[doc(hidden)]
pub mod limits;
pub mod messages;
mod peers;
mod profile;
mod resources;
mod socket;
mod tls;
mod transport;
mod validity;

#[cfg(feature = "authority")]
#[doc(hidden)]
pub use authority::{Authority, AuthorityError};
pub use client::{LogReader, MasterSession, NodeClient, RangeReader, RmClient, Watch, master};
pub use container::{CONTEXT_VARIABLE, ContainerContext, HostNode};
pub use error::{Error, Refusal, RefusalKind};
#[doc(hidden)]
pub use frame::{Receiver, Sender};
pub use identity::{Credential, Role};
pub use ids::{AppId, AttemptId, BlobHash, ContainerId, NodeName, ParseError};
#[doc(hidden)]
pub use peers::{Peers, Ticket};
pub use profile::{Profile, state_dir};
pub use resources::{Cores, Memory, Resources};
pub use transport::Dialer;
#[doc(hidden)]
pub use transport::{Connection, Incoming, Listener, local_ip_towards};
pub use validity::Validity;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/masters.md")]
struct MastersGuide;

#[cfg(test)]
#[global_allocator]
static ALLOCATOR: bobbin_decoders::Watched = bobbin_decoders::Watched;
