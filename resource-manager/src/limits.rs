//! Every bound of the resource manager, named once.

use std::time::Duration;

use bobbin_protocol::{Cores, Memory, Resources};

/// How long a node may be silent before it is lost, unless configured.
pub const NODE_TIMEOUT: Duration = Duration::from_secs(10);
/// The shortest node timeout that can be configured.
pub const LEAST_NODE_TIMEOUT: Duration = Duration::from_millis(500);
/// The least that a restarted RM waits for a node that it knew, which may be amid a failing dial.
pub const LEAST_REJOIN_WAIT: Duration = Duration::from_secs(5);
/// How many heartbeats fit in the node timeout.
pub const HEARTBEATS_PER_TIMEOUT: u32 = 5;
/// How long after the RM's start nodes are taken to be joining still, so that what fits none of
/// them is held rather than refused.
pub const JOINING: Duration = Duration::from_secs(3);
/// How long an application waits for a node that could hold it, when there is none.
pub const NO_NODE_PATIENCE: Duration = Duration::from_secs(5);
/// How long it waits if there was one, which has been lost. That is time for a reboot.
pub const RETURN_PATIENCE: Duration = Duration::from_secs(600);
/// How long a client-mode application lives with neither its master's session nor its submitter.
pub const CLIENT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long an application's end waits for a node that lives but does not finish removing it.
pub const REMOVAL_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest that the RM sleeps while it is timing a peer.
pub const LONGEST_SLEEP: Duration = Duration::from_secs(2);
/// After a longer pause of the RM's, nodes may have hung up, and are given time to dial again.
pub const LONG_PAUSE: Duration = Duration::from_secs(3);
/// How long a stream may take to state its request, and an upload to send its next piece.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(30);

/// The most attempts that a submission may ask for. It is also how many masters the cluster may
/// lose for one application within [`LOSS_MEMORY`], in case that is what brings the nodes down.
pub const ATTEMPTS: u32 = 1000;
/// How long a lost master counts against its application, and against its node.
pub const LOSS_MEMORY: Duration = Duration::from_secs(24 * 3600);
/// How long a new attempt waits for room on a node that has lost none of its masters.
pub const ELSEWHERE_PATIENCE: Duration = Duration::from_secs(10);
/// How often `drain` asks how its node is doing.
pub const DRAIN_REFRESH: Duration = Duration::from_millis(250);
/// How long it waits for an RM that has gone away.
pub const RESTART_PATIENCE: Duration = Duration::from_secs(120);

/// How long a container has between its warning and its preemption, unless configured.
pub const PREEMPTION_WAIT: Duration = Duration::from_secs(3);
/// The part of a queue that masters may take, unless configured.
pub const MASTER_SHARE: f64 = 0.5;
/// How long preempted room is held for its claimant, whose master may have yet to start and ask.
pub const PROMISE: Duration = Duration::from_secs(10);
/// How long the rest of a preempted container's room is held for its master to ask again.
pub const REFUND: Duration = Duration::from_secs(2);
/// How often an application may preempt and then be preempted, while nothing else changes.
pub const REVERSALS: u32 = 3;
/// How long an application's first reservation lasts.
pub const RESERVATION: Duration = Duration::from_secs(10);
/// How many times that doubles, as reservations lapse.
pub const RESERVATION_DOUBLINGS: u32 = 10;
/// One application may have a reservation for every so many nodes, or part of that.
pub const NODES_PER_RESERVATION: usize = 10;
/// The least time between two searches for what to preempt and reserve.
pub const REVIEW_INTERVAL: Duration = Duration::from_millis(250);
/// How many applications and nodes one review may look at, over all those that it is for.
pub const REVIEW_WORK: usize = 20_000;
/// How many containers the plan for one application may weigh.
pub const PLAN_WORK: usize = 1_000_000;
/// After so much of that work a review begins no further plan. One that has done a multiple of it
/// is followed by as many intervals of rest, so planning leaves most of the RM's time to granting.
pub const PLANS_WORK: usize = 50_000;
/// How many of an application's requests it looks at.
pub const REQUESTS_REVIEWED: usize = 256;
/// How many nodes it searches for the victims for one container.
pub const NODES_SEARCHED: usize = 256;
/// How many containers, gangs apart, it preempts for one application at a time.
pub const CLAIM_CONTAINERS: usize = 256;
/// The most nodes with a label that are sorted by load. More are found by a walk over all nodes.
pub const NODES_SORTED: usize = 256;

/// How many queues the settings may name.
pub const QUEUES: usize = 10_000;
/// How many of them a refusal suggests.
pub const QUEUES_SUGGESTED: usize = 20;
/// How deep they may nest.
pub const QUEUE_DEPTH: usize = 8;
/// How many labels, countable resources or queues a node or a container may name, of each.
pub const TAGS: usize = 64;
/// How many shapes of worker a submission may have.
pub const SHAPES: usize = 256;
/// How many of a want's `near` nodes are kept.
pub const NEAR_NODES: usize = 64;
/// How many nodes a want may avoid.
pub const AVOIDED_NODES: usize = 1024;
/// How many nodes may be live.
pub const NODES: usize = 20_000;
/// How many lost nodes are still listed.
pub const LOST_NODES: usize = 1000;
/// The most that a node may offer. Sums over all nodes then fit in 64 bits.
pub const LARGEST_NODE: Resources = Resources::new(Cores::whole(1_000_000), Memory(1 << 48));
/// How many fitting nodes are tried for one that has a want's `most` free.
pub const NODES_COMPARED: usize = 16;
/// How many times one round of grants tries a node whose room is held, for others than its holder.
pub const HELD_NODES_TRIED: usize = 512;
/// When those tries have run out, each review lets so many applications in turn try all of it.
pub const OVERLOOKED_APPS: usize = 16;
/// How many applications may be live.
pub const LIVE_APPS: usize = 5000;
/// How many ended applications are kept, unless configured.
pub const RETAINED_APPS: usize = 1000;
/// The most ended applications that can be configured. A list of all must fit in one frame.
pub const MOST_RETAINED_APPS: usize = 10_000;
/// How many containers an application may have waiting, running, or ended and unacknowledged.
pub const APP_CONTAINERS: usize = 20_000;
/// How many of an application's ended containers are still reported, and their logs found.
pub const ENDED_CONTAINERS: usize = 256;

/// The longest application name, unique key, rack, file name or label.
pub const LABEL_BYTES: usize = 255;
/// The most that a command's program, arguments, variables and file names may take together.
pub const COMMAND_BYTES: usize = 1 << 20;
/// The most that the commands of one application's waiting containers may take together.
pub const WAITING_COMMAND_BYTES: usize = 64 << 20;
/// How many files a command may ship.
pub const SHIPPED_FILES: usize = 1000;
/// How much is kept of a reason.
pub const REASON_BYTES: usize = 2048;
/// How much is kept of why a node is unwell. A list of all nodes must fit in one frame.
pub const TROUBLE_BYTES: usize = 512;
/// How much is kept of the end of a container's stderr.
pub const STDERR_BYTES: usize = 8192;
/// How much is kept of a reason or of stderr where many are reported together.
pub const BRIEF_BYTES: usize = 200;
/// How many activities of a progress report are kept.
pub const ACTIVITIES: usize = 64;
/// How many counters of a progress report are kept.
pub const COUNTERS: usize = 128;
/// The longest name of a counter that is summed for the metrics.
pub const COUNTER_NAME_BYTES: usize = 64;
/// How many names a queue has such sums for,
pub const QUEUE_COUNTERS: usize = 256;
/// and after how long one that nobody reports makes way for a new one.
pub const COUNTER_IDLE: Duration = Duration::from_secs(24 * 60 * 60);

/// How many users a cluster may have issued profiles to, revoked ones included.
pub const USERS: usize = 10_000;
/// The longest name of a user, as of a Unix account.
pub const USER_NAME_BYTES: usize = 32;
/// How long the certificate lasts with which an RM or a node listens, unless a flag says otherwise.
pub const CERTIFICATE_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// The least that it may say. A certificate's dates are in whole seconds.
pub const LEAST_CERTIFICATE_LIFETIME: Duration = Duration::from_secs(4);
/// How often such a certificate is renewed.
pub const RENEWAL_PERIOD: Duration = Duration::from_secs(60 * 60);
/// How often at least, within its lifetime.
pub const RENEWALS_PER_LIFETIME: u32 = 8;

/// The most that uploads may take on disk, unless configured.
pub const UPLOAD_BYTES: Memory = Memory(10 << 30);
/// How long an upload is safe from eviction while its submission is on its way.
pub const UPLOAD_LEASE: Duration = Duration::from_secs(60);
/// How long after its end an application's logs and journals are kept, unless configured.
pub const ARCHIVE_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// The most that all of those may take on disk, unless configured.
pub const ARCHIVE_BYTES: Memory = Memory(10 << 30);
/// How much the archive leaves free on its disk, for the store and for uploads.
pub const ARCHIVE_SPARE_BYTES: u64 = 256 << 20;
/// A file of the archive counts as a whole number of blocks of this size.
pub const ARCHIVE_BLOCK_BYTES: u64 = 4096;
/// How much of the archive an application may fill with its masters' logs,
pub const MASTER_LOG_BYTES: u64 = 256 << 20;
/// with those of its containers that failed,
pub const FAILED_LOG_BYTES: u64 = 192 << 20;
/// and with the others'.
pub const OTHER_LOG_BYTES: u64 = 128 << 20;
/// How many nodes hand over logs at once.
pub const ARCHIVING_NODES: usize = 4;
/// How often the archive is held to its retention.
pub const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// The most that a submission may take when encoded. With the rest of its record, it must fit in
/// the 1.5 MiB that etcd takes in one request.
pub const SUBMISSION_BYTES: usize = 1280 << 10;
/// The room that is held on the store's disk, for running applications to use when it is full.
pub const RESERVE_BYTES: u64 = 4 << 20;
/// How much must be free on a disk, besides that, for a submission or an upload to be taken.
pub const SPARE_BYTES: u64 = 4 << 20;
/// The pause before another try to write a store that has failed.
pub const STORE_RETRY: Duration = Duration::from_millis(500);
/// How long a member of etcd has to take a connection or a write, before the next is tried.
pub const ETCD_PATIENCE: Duration = Duration::from_secs(5);
/// How many records one transaction writes. etcd takes 128 operations.
pub const ETCD_WRITES: usize = 120;
/// How many records are read from etcd at once.
pub const ETCD_PAGE: i64 = 128;
/// How much the leader writes between two compactions of etcd's history.
pub const ETCD_HISTORY_BYTES: usize = 16 << 20;
/// How often the leader renews its lease, within the time that it lasts.
pub const RENEWALS_PER_LEASE: u32 = 8;
/// For how many leases' time it goes on renewing while the task that leads does not run.
pub const STUCK_LEASES: u32 = 2;
/// How often a standby looks whether there still is a leader.
pub const CAMPAIGN_PAUSE: Duration = Duration::from_millis(200);
/// How long an RM that has had to step down leaves the lead to the others.
pub const DEPOSED_PAUSE: Duration = Duration::from_secs(1);
/// The store's page cache. It is read at the start, and for a backup.
pub const STORE_CACHE_BYTES: usize = 1 << 20;
/// How many events wait for the core before their streams are no longer read. It is also the most
/// that share one commit, and one round over all who wait for room.
pub const QUEUED_EVENTS: usize = 4096;
/// For how many events, or waiting applications, the core asks for memory at once,
pub const LOOKAHEAD_EVENTS: usize = 16;
/// and for how much of any one thing.
pub const PREFETCHED_BYTES: usize = 1024;
/// How many messages wait for a session's peer before the session is ended.
pub const SESSION_BACKLOG: usize = 4 * APP_CONTAINERS;
/// How many reports wait for a watcher before its stream is ended.
pub const WATCH_BACKLOG: usize = 1024;
/// How many rows of a long table a page shows.
pub const PAGE_ROWS: usize = 100;
/// How many rows each table of the overview has.
pub const OVERVIEW_ROWS: usize = 15;
/// How much of the end of a log a page shows.
pub const SHOWN_LOG_BYTES: u32 = 128 << 10;
/// How many histories are drawn at once. Each is read whole.
pub const HISTORIES_DRAWN: usize = 2;
/// How many connections to nodes are kept open for reading logs.
pub const LOG_CONNECTIONS: usize = 64;
/// The longest that a token for HTTP can last.
pub const TOKEN_LIFETIME: Duration = Duration::from_secs(366 * 24 * 60 * 60);
/// How long a browser stays logged in.
pub const LOGIN_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);
/// How many ids are kept for one user's submissions to come. The oldest is dropped.
pub const RESERVED_IDS: usize = 1000;
/// The most threads that serve connections.
pub const THREADS: usize = 4;
/// How many heaps all threads share, under glibc.
pub const HEAP_ARENAS: i32 = 2;
/// How much free memory each keeps at its end. A block of this size is mapped by itself.
pub const HEAP_SLACK_BYTES: i32 = 512 << 10;
