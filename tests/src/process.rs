//! A child process whose output a test can wait on.

use std::fmt::{self, Debug, Formatter};
use std::fs::File;
use std::io::{PipeWriter, Read};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};

use crate::{DEADLINE, eventually};

/// A running process, which leads a process group as a shell's command does. It is killed when
/// dropped.
pub struct Process {
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Process {
    /// Starts `command`, and captures its two outputs.
    pub fn spawn(command: Command) -> Self {
        Self::start(command, Capture::pipe(), Capture::pipe())
    }

    /// Starts `command` with a terminal for its stderr.
    pub fn spawn_on_terminal(mut command: Command) -> Self {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let screen = openpt(flags).unwrap();
        unlockpt(&screen).unwrap();
        let terminal = ioctl_tiocgptpeer(&screen, flags).unwrap();
        command.env("TERM", "xterm").env_remove("NO_COLOR");
        Self::start(command, Capture::pipe(), (Capture::of(File::from(screen)), terminal))
    }

    /// Starts `command` as if before `| head -c BYTES`.
    pub fn spawn_into_head(command: Command, bytes: u64) -> Self {
        let (reader, writer) = std::io::pipe().unwrap();
        Self::start(command, (Capture::of(reader.take(bytes)), writer), Capture::pipe())
    }

    fn start(
        mut command: Command,
        (stdout, out): (Capture, impl Into<OwnedFd>),
        (stderr, err): (Capture, impl Into<OwnedFd>),
    ) -> Self {
        command.stdin(Stdio::null()).stdout(out.into()).stderr(err.into()).process_group(0);
        // SAFETY: between fork and exec the closure makes one system call, and neither allocates
        // nor takes a lock.
        unsafe {
            // Its own group is out of Ctrl-C's reach, so it ends with the test's thread instead.
            command.pre_exec(|| {
                Ok(rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?)
            })
        };
        let child = command.spawn().unwrap_or_else(|cause| panic!("{command:?}: {cause}"));
        Self { child, stdout, stderr }
    }

    /// Its process id.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    /// Signals it alone, as `kill` does.
    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Interrupts its whole group, as a terminal does.
    pub fn ctrl_c(&self) {
        kill_process_group(self.pid(), Signal::INT).unwrap();
    }

    /// Waits for a whole line of stdout that holds `text`, and returns that line.
    #[track_caller]
    pub fn wait_for_stdout(&self, text: &str) -> String {
        let find = |all: &str| {
            let whole = all.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
            whole.into_iter().find(|line| line.contains(text)).map(String::from)
        };
        let Some(line) = self.stdout.wait(|all, _| find(all)) else {
            panic!("stdout never had {text:?}\n{self:?}")
        };
        line
    }

    /// Waits for `text` on stderr, and returns all that is there.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        let Some(all) = self.stderr.wait(|all, _| all.contains(text).then(|| all.to_owned()))
        else {
            panic!("stderr never had {text:?}\n{self:?}")
        };
        all
    }

    /// Waits for a submitter to name its application.
    #[track_caller]
    pub fn app(&self) -> String {
        app_in(&self.wait_for_stderr("application_"))
    }

    /// What it has written on stderr so far.
    pub fn stderr(&self) -> String {
        self.stderr.so_far()
    }

    /// Waits for its exit, and for the end of its output.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let whole = |capture: &Capture| capture.wait(|all, ended| ended.then(|| all.to_owned()));
        let Some((stdout, stderr)) = whole(&self.stdout).zip(whole(&self.stderr)) else {
            panic!("its output never ended\n{self:?}")
        };
        let status = eventually(|| self.child.try_wait().unwrap().ok_or(format!("{self:?}")));
        let code = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Outcome { code, stdout, stderr }
    }

    /// Asks it to end, and waits a while for that. It never panics, so a `Drop` may call it.
    pub fn terminate(&mut self) {
        if let Ok(None) = self.child.try_wait()
            && kill_process(self.pid(), Signal::TERM).is_ok()
        {
            self.stdout.wait(|_, ended| ended.then_some(()));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Neither has anything to do if it has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Debug for Process {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        show(f, "running", &self.stdout.so_far(), &self.stderr.so_far())
    }
}

/// How a process ended, and all that it wrote.
pub struct Outcome {
    /// Its exit code, or minus the signal that ended it.
    pub code: i32,
    /// Its standard output.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that it exited with 0, and returns its stdout.
    #[track_caller]
    pub fn success(&self) -> &str {
        &self.exited_with(0).stdout
    }

    /// Asserts its exit code.
    #[track_caller]
    pub fn exited_with(&self, code: i32) -> &Self {
        assert!(self.code == code, "expected exit code {code}\n{self:?}");
        self
    }

    /// Asserts that it exited by itself, not with 0, and that stderr has one `error:` in all, from
    /// which on each of `words` occurs.
    #[track_caller]
    pub fn failed_saying(&self, words: &[&str]) -> &Self {
        let errors = self.stderr.lines().filter(|line| line.starts_with("error:")).count();
        assert!(self.code > 0 && errors == 1, "expected a failure with one error\n{self:?}");
        assert_mentions(&self.stderr[self.stderr.find("error:").unwrap()..], words);
        self
    }

    /// The application that a submitter named: on stderr, or on stdout if it detached.
    #[track_caller]
    pub fn app(&self) -> String {
        app_in(&format!("{} {}", self.stderr, self.stdout))
    }
}

impl Debug for Outcome {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        show(f, &format!("exited with {}", self.code), &self.stdout, &self.stderr)
    }
}

/// Asserts that each of `words` occurs in `text`.
#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    for word in words {
        assert!(text.contains(word), "{word:?} is not in:\n{text}");
    }
}

#[track_caller]
fn app_in(text: &str) -> String {
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let Some(id) = words.find(|word| word.starts_with("application_")) else {
        panic!("no application is named in:\n{text}")
    };
    id.to_owned()
}

fn show(f: &mut Formatter<'_>, state: &str, stdout: &str, stderr: &str) -> fmt::Result {
    write!(f, "--- {state}; stdout:\n{stdout:.4000}\n--- stderr:\n{stderr:.16000}")
}

/// What has come from a stream, and whether it has ended.
type Captured = (Vec<u8>, bool);

struct Capture(Arc<(Mutex<Captured>, Condvar)>);

impl Capture {
    fn pipe() -> (Self, PipeWriter) {
        let (reader, writer) = std::io::pipe().unwrap();
        (Self::of(reader), writer)
    }

    fn of(mut source: impl Read + Send + 'static) -> Self {
        let shared = Arc::new((Mutex::new((Vec::new(), false)), Condvar::new()));
        let capture = Self(Arc::clone(&shared));
        std::thread::spawn(move || {
            let (state, changed) = &*shared;
            let mut buffer = vec![0; 64 << 10];
            // A terminal ends with an error.
            while let Ok(len @ 1..) = source.read(&mut buffer) {
                state.lock().unwrap().0.extend_from_slice(&buffer[..len]);
                changed.notify_all();
            }
            state.lock().unwrap().1 = true;
            changed.notify_all();
        });
        capture
    }

    fn so_far(&self) -> String {
        String::from_utf8_lossy(&self.0.0.lock().unwrap().0).into_owned()
    }

    /// What `look` first makes of the text and of whether it has ended, or nothing if it never does.
    fn wait<T>(&self, look: impl Fn(&str, bool) -> Option<T>) -> Option<T> {
        let (state, changed) = &*self.0;
        let mut found = None;
        let waited =
            changed.wait_timeout_while(state.lock().unwrap(), DEADLINE, |(bytes, ended)| {
                found = look(&String::from_utf8_lossy(bytes), *ended);
                found.is_none() && !*ended
            });
        drop(waited);
        found
    }
}
