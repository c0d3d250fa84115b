//! What the NM was handed by whatever started it, and must not hand on to containers.

use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Mutex;

use rustix::io::{FdFlags, fcntl_setfd};
use tokio::process::{Child, Command};

/// Keeps every open file but the standard three from the programs that this process starts. Call it
/// while the process has one thread.
pub(crate) fn withhold_files() -> io::Result<()> {
    for entry in std::fs::read_dir("/proc/self/fd")? {
        if let Ok(number @ 3..) = entry?.file_name().to_string_lossy().parse::<RawFd>() {
            // SAFETY: it was open when it was listed, and no other thread is there to close it. The
            // listing's own descriptor stays open until the loop ends.
            fcntl_setfd(unsafe { BorrowedFd::borrow_raw(number) }, FdFlags::CLOEXEC)?;
        }
    }
    Ok(())
}

/// Stops ignoring the signals that `nohup` or a shell's `&` had the NM ignore. Rust ignores SIGPIPE
/// itself, and restores it in each child.
pub(crate) fn heed_signals() {
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGCHLD] {
        // SAFETY: the default action runs no code of this process.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

/// Starts a child of the daemon. Until it execs, a child holds every open file of the NM, and a
/// program that it holds open for writing cannot be run. So each waits for the one before it.
pub(crate) fn spawn(command: &mut Command) -> io::Result<Child> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    command.spawn()
}
