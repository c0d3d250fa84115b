//! Child processes that do not outlive this command.

use std::path::Path;

use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::process::Command;

/// A command whose process is killed when dropped, and is sent `farewell` if this one is killed.
/// Spawn it on the main thread: the kernel ties the signal to the thread that did.
pub(crate) fn tied(program: &Path, farewell: Signal) -> Command {
    let mut command = Command::new(program);
    command.kill_on_drop(true);
    // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor
    // takes a lock.
    unsafe { command.pre_exec(move || Ok(set_parent_process_death_signal(Some(farewell))?)) };
    command
}
