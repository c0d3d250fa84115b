//! The process between the NM and a container. It needs no NM to be running, and has no runtime.
//!
//! It is a subreaper, so whatever the container starts stays below it, and it writes the exit
//! record only when nothing is left there. See [`ContainerFolder`] for what it shares with the NM.

mod diagnosis;
mod output;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, PipeReader, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};
use bobbin_protocol::messages::{Exit, LogStream};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper, setsid, wait};

use self::output::Output;
use crate::container::{ContainerFolder, open_both_ends};
use crate::excess::Excess;
use crate::inherited;
use crate::limits::{HUGE_PAGES_FROM, MEASURE_EVERY};
use crate::processes::{ProcessId, Snapshot, boot_id, kill_together};
use crate::record::{self, Plan, Started};

/// The name under which the NM's executable is a shim.
pub(crate) const NAME: &str = "bobbin-shim";

/// What holds for all of a shim's containers.
struct Own {
    boot: String,
    id: ProcessId,
    /// Whether it was started with huge pages allowed.
    has_huge_pages: bool,
}

/// A container's two named pipes.
struct Pipes {
    stop: File,
    bell: File,
}

/// Runs containers one after another. Its stdin is a socket, on which the NM names each one's
/// folder, with a NUL after it, and is answered with a byte.
pub(crate) fn run() -> Result<()> {
    // `top` would otherwise call it "exe".
    let _ = std::fs::write("/proc/self/comm", NAME);
    // A session of its own keeps the signals of the NM's terminal away.
    setsid().context("only a node manager starts a shim")?;
    set_child_subreaper(Some(getpid()))?;
    inherited::heed_signals();
    let (boot, id) = (boot_id()?, ProcessId::of(std::process::id())?);
    let own = Own { boot, id, has_huge_pages: has_huge_pages() };
    loop {
        let mut path = Vec::new();
        io::stdin().lock().read_until(0, &mut path)?;
        if path.pop() != Some(0) {
            return Ok(());
        }
        let folder = ContainerFolder::new(OsString::from_vec(path).into());
        std::env::set_current_dir(folder.path())?;
        let pipes =
            Pipes { stop: open_both_ends(&folder.stop())?, bell: open_both_ends(&folder.bell())? };
        // If this fails, the NM has died, and the next may have found the bell without a writer.
        rustix::io::write(io::stdin(), &[0])?;
        let (exit, has_failed) = match record::read::<Plan>(&folder.plan()) {
            Ok(plan) => contain(&folder, &plan, &own, &pipes),
            Err(cause) => (Exit::NotStarted(format!("cannot read its plan: {cause}")), true),
        };
        record::write_over(&folder.exit_room(), &folder.exit(), &exit)?;
        std::env::set_current_dir("/")?;
        // A failure midway may have left a thread behind, which would reap the next container.
        if has_failed {
            return Ok(());
        }
    }
}

/// Runs the container, and leaves nothing of it. Also says whether the shim failed at that.
fn contain(folder: &ContainerFolder, plan: &Plan, own: &Own, pipes: &Pipes) -> (Exit, bool) {
    let outcome = supervise(folder, plan, own, pipes);
    let has_failed = outcome.is_err();
    let exit = outcome.unwrap_or_else(|error| {
        sweep();
        Exit::NotStarted(format!("{error:#}"))
    });
    // A container that has lost one process, or been refused one, may yet exit with 0.
    let exit = excess(plan).map_or(exit, Exit::from);
    // There is nobody to tell. Only a process that the container did not start can prevent it.
    let _ = plan.cgroup.as_ref().map(|cgroup| cgroup.remove());
    (exit, has_failed)
}

fn excess(plan: &Plan) -> Option<Excess> {
    plan.cgroup.as_ref()?.excess(plan.resources.memory, plan.max_processes)
}

fn supervise(folder: &ContainerFolder, plan: &Plan, own: &Own, pipes: &Pipes) -> Result<Exit> {
    plan.mark.wear();
    if own.has_huge_pages {
        forgo_huge_pages(plan.resources.memory < HUGE_PAGES_FROM);
    }
    diagnosis::check_program(plan).inspect_err(|_| folder.blame_command())?;
    let (stdout, stdout_end) = Output::open(&plan.stdout, LogStream::Stdout)?;
    let (stderr, stderr_end) = Output::open(&plan.stderr, LogStream::Stderr)?;
    if let Some(account) = &plan.account {
        let pipes = account.give_pipe(&stdout_end).and_then(|()| account.give_pipe(&stderr_end));
        let given = pipes.and_then(|()| account.give_folders(&folder.work()));
        given.context("cannot give its folder to its user")?;
    }
    let mut command = Command::new(&plan.program);
    command
        .args(&plan.args)
        .envs(&plan.env)
        .current_dir(folder.work())
        .stdin(Stdio::null())
        .stdout(stdout_end)
        .stderr(stderr_end)
        // A script that signals its own group must not reach the shim.
        .process_group(0);
    if let Some(cgroup) = &plan.cgroup {
        let doors = cgroup.create(plan.resources, plan.max_processes)?;
        let join = move || doors.iter().try_for_each(|mut door: &File| door.write_all(b"0"));
        // SAFETY: between fork and exec the closure only writes to files that are already open.
        unsafe { command.pre_exec(join) };
    }
    if let Some(account) = &plan.account {
        // Last, since only root may join the cgroup.
        // SAFETY: the closure only makes system calls, on memory that it already has.
        unsafe { command.pre_exec(account.switch()) };
    }
    let root = command.spawn().map_err(|cause| {
        if diagnosis::is_commands_fault(plan, &cause) {
            folder.blame_command();
        }
        diagnosis::of_spawn(plan, &cause)
    });
    let root = root?.id();
    let (boot, polled) = (own.boot.clone(), plan.cgroup.is_none());
    let started = Started { boot, shim: own.id, root: ProcessId::of(root)?, polled };
    record::write(&folder.started(), &started).context("cannot record its start")?;
    pipes.ring();

    let (done, done_end) = io::pipe()?;
    let reaper = std::thread::Builder::new().spawn(move || {
        let status = wait_for(root);
        sweep();
        drop(done_end);
        status
    })?;
    let mut outputs = [stdout, stderr];
    let verdict = relay(plan, &mut outputs, pipes, &done)?;
    let status = reaper.join().ok().flatten().context("its process was not there to wait for")?;
    let unwritten = outputs.iter_mut().map(Output::finish).fold(Ok(()), Result::and);

    let stderr = outputs[1].last_words();
    Ok(match (unwritten, verdict, status.code()) {
        (Err(error), ..) => Exit::OverLimit(format!("{error:#}")),
        (_, Some(exit), _) if status.signal() == Some(Signal::KILL.as_raw()) => exit,
        (.., Some(0)) => Exit::Code { code: 0, stderr: String::new() },
        (.., Some(code)) => diagnosis::of_loader(plan, code, &stderr)
            .inspect(|_| folder.blame_command())
            .map_or(Exit::Code { code, stderr }, Exit::NotStarted),
        (.., None) => Exit::Signal { signal: status.signal().unwrap_or_default(), stderr },
    })
}

fn has_huge_pages() -> bool {
    let unused: libc::c_ulong = 0;
    // SAFETY: this option takes four numbers of that type, and no pointer.
    unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, unused, unused, unused, unused) == 0 }
}

/// For this process and all that it goes on to start.
fn forgo_huge_pages(forgo: bool) {
    let (forgo, unused): (libc::c_ulong, libc::c_ulong) = (forgo.into(), 0);
    // SAFETY: this option takes four numbers of that type, and no pointer.
    unsafe { libc::prctl(libc::PR_SET_THP_DISABLE, forgo, unused, unused, unused) };
}

/// Copies the outputs to their logs until `done` ends. Gives the exit that the NM ordered, if any.
fn relay(
    plan: &Plan,
    outputs: &mut [Output; 2],
    pipes: &Pipes,
    done: &PipeReader,
) -> io::Result<Option<Exit>> {
    let (orders, mut verdict) = (&pipes.stop, None);
    let patience = plan.cgroup.as_ref().and_then(|_| Timespec::try_from(MEASURE_EVERY).ok());
    let mut looked = Instant::now();
    loop {
        let mut watched = [
            PollFd::new(done, PollFlags::IN),
            PollFd::new(orders, PollFlags::IN),
            PollFd::new(&outputs[0], PollFlags::IN),
            PollFd::new(&outputs[1], PollFlags::IN),
        ];
        retry_on_intr(|| poll(&mut watched, patience.as_ref()))?;
        let [is_done, is_ordered, ready @ ..] = watched.map(|fd| !fd.revents().is_empty());
        if is_done {
            return Ok(verdict);
        }
        // The kernel kills or refuses one process, and the others would wait for it for ever.
        if looked.elapsed() >= MEASURE_EVERY {
            looked = Instant::now();
            if excess(plan).is_some() {
                kill_descendants();
            }
        }
        if is_ordered {
            let mut order = [0; 4096];
            let len = rustix::io::read(orders, &mut order)?;
            verdict = verdict.or(record::decode(&order[..len]).ok());
            kill_descendants();
        }
        for (output, _) in outputs.iter_mut().zip(ready).filter(|&(_, ready)| ready) {
            // Better no result than one with a hole in it.
            if !output.copy() {
                kill_descendants();
            }
            pipes.ring();
        }
    }
}

impl Pipes {
    /// Tells the NM to look again. If the pipe is full, it will anyway.
    fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &[0]);
    }
}

/// Reaps children, the orphans that it has inherited included, until `root` is one of them.
fn wait_for(root: u32) -> Option<ExitStatus> {
    loop {
        let (pid, status) = retry_on_intr(|| wait(WaitOptions::empty())).ok()??;
        if pid.as_raw_pid().cast_unsigned() == root {
            return Some(ExitStatus::from_raw(status.as_raw()));
        }
    }
}

/// Kills and reaps until no child is left. What was forked too late for one round becomes this
/// process's child when its parent dies, and is caught by a later one.
fn sweep() {
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) | Err(Errno::INTR) => {}
            Ok(None) => {
                kill_descendants();
                let _ = wait(WaitOptions::empty());
            }
            Err(_) => return,
        }
    }
}

fn kill_descendants() {
    kill_together(&Snapshot::take().descendants([std::process::id()]));
}
