//! Every bound of the protocol, named once.

use std::time::Duration;

/// The longest frame that a stream accepts unless its owner raises the cap.
pub const FRAME_BYTES: usize = 16 << 20;
/// How much is set aside for a frame on the word of its length, before its bytes arrive.
pub(crate) const TRUSTED_BYTES: usize = 1 << 20;
/// The size of the pieces in which files and logs travel.
pub const CHUNK_BYTES: usize = 256 << 10;
/// The longest name of a node or a user.
pub const NAME_BYTES: usize = 63;
pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// How long a cluster's authority lasts.
pub const AUTHORITY_LIFETIME: Duration = DAY.saturating_mul(3650);
/// How long before a profile expires its holder is warned.
pub(crate) const EXPIRY_NOTICE: Duration = DAY.saturating_mul(30);
/// How long a dial waits. A peer that is down answers nothing, so this is how its absence shows.
pub const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How often an idle connection proves that it is alive.
pub const KEEP_ALIVE: Duration = Duration::from_secs(2);
/// How long a connection may be silent before it counts as lost.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an RM may be silent before its peers ask the others whether one has taken over.
pub(crate) const LEADER_SILENCE: Duration = KEEP_ALIVE.saturating_add(Duration::from_millis(250));
/// How long a search for the leader goes on while only standbys answer.
pub(crate) const ELECTION_PATIENCE: Duration = Duration::from_secs(8);
/// The pause before a standby is asked again whether it leads.
pub(crate) const STANDBY_PAUSE: Duration = Duration::from_millis(200);
/// How many requests a connection carries at once. One more waits for its turn.
pub const STREAMS: u32 = 1024;
/// How many connections one role at one address may have to a daemon. One machine may hold the
/// waiting submitters of all live applications.
pub const PEER_CONNECTIONS: usize = 8192;
/// How many requests it may have under way there. A waiting submitter has three.
pub const PEER_REQUESTS: usize = 16_384;
/// How many of its uploads, and of its lists, are served at once. The others wait for their turn.
pub const PEER_TURNS: usize = 16;
/// How far a stream's sender may run ahead of its reader.
pub const STREAM_WINDOW_BYTES: u32 = 4 << 20;
/// How much a connection keeps unacknowledged.
pub const SEND_WINDOW_BYTES: u64 = 8 << 20;
/// How much it sends before it has learnt what the network takes. QUIC's 12 kB suit the internet,
/// and also pace packets: with so few, one slow answer from a busy peer slows all that follows.
pub(crate) const FIRST_WINDOW_BYTES: u64 = 512 << 10;
/// The largest datagram that MTU discovery tries. Past it, a batch of ten segments no longer fits
/// the kernel's 64 KiB limit on segmentation offload, and throughput falls by two thirds.
pub const DATAGRAM_BYTES: u16 = 6000;
/// How many datagrams, or runs of them that the kernel has joined, one read takes from a socket.
pub(crate) const READ_BUFFERS: usize = 4;
/// The size asked for a socket's buffers. The kernel caps it at `net.core.{r,w}mem_max`.
pub const SOCKET_BUFFER_BYTES: usize = 4 << 20;
/// How much of the start of a container's output its node keeps. A master's stdout has no cap.
pub const LOG_HEAD_BYTES: u64 = 64 << 20;
/// How much of its end. A log that is longer than both together says what it lacks between them.
pub const LOG_TAIL_BYTES: usize = 256 << 10;
/// How much of the start of an ended container's output the RM keeps, and how much of its end.
pub const ARCHIVED_END_BYTES: u64 = 1 << 20;
/// The most that an attempt's journal holds.
pub const JOURNAL_BYTES: usize = 32 << 20;
/// The most of it that one request carries.
pub(crate) const JOURNAL_PIECE_BYTES: usize = 1 << 20;
/// The pause before another try, when the RM has refused a piece.
pub(crate) const JOURNAL_PAUSE: Duration = Duration::from_secs(2);
/// How long a master that is finishing waits for the RM to take its last words.
pub(crate) const FINISH_PATIENCE: Duration = Duration::from_secs(15);
/// How long one in client mode, for which a person may be waiting, looks for an RM that is away.
pub(crate) const CLIENT_FINISH_PATIENCE: Duration = Duration::from_secs(1);
/// The most that a master's wants take of one frame.
pub(crate) const WANTS_BYTES: usize = FRAME_BYTES - 16;
/// The least time between two of a master's progress reports.
pub(crate) const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);
/// A master's pause before another try to reach the RM.
pub(crate) const REDIAL_PAUSE: Duration = Duration::from_millis(100);
