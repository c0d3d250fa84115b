//! Passes each partition through another program.

use std::fmt::Display;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::thread;
use std::time::Duration;

use bobbin_engine::{Site, fail};

use crate::io::{Decoding, Lines};
use crate::limits::{BATCH_RECORDS, PIPE_STDERR_BYTES};
use crate::step::{Args, Step};
use crate::stream::{self, Batch, Stream};
use crate::{Data, Rdd};

/// How soon a task notices that it is cancelled while its command is silent.
const CANCEL_CHECK: Duration = Duration::from_millis(100);

/// Other programs.
impl<T: Data + Display> Rdd<T> {
    /// The lines that a command prints when given a partition's records as lines. It runs once for
    /// each partition, and again if the task does. If it exits with an error, the task fails.
    ///
    /// ```
    /// # let ctx = bobbin::Context::local()?;
    /// let words = ctx.parallelize(["a", "b"].map(String::from), 1);
    /// assert_eq!(words.pipe(["tr", "a-z", "A-Z"]).collect()?, ["A", "B"]);
    /// # bobbin::Result::<()>::Ok(())
    /// ```
    #[track_caller]
    pub fn pipe(&self, command: impl IntoIterator<Item: Into<String>>) -> Rdd<String> {
        let command: Vec<String> = command.into_iter().map(Into::into).collect();
        let step = Step::after(self, Site::of("pipe")).with_effects();
        let step = step.ensure(!command.is_empty(), "the command is empty");
        let lines = step.rdd(&Args::new(&command), |command, scope| {
            Box::new(Piped::<T>::start(&command, stream::parent(&scope, 0)))
        });
        lines.following(self)
    }
}

/// What the threads at the command's three pipes tell the task's, which alone can pull records.
enum Event {
    Hungry,
    Lines(Vec<String>),
    Unreadable(String),
    Stderr(String),
}

struct Piped<T> {
    name: String,
    child: Child,
    records: Stream<T>,
    feed: Option<Sender<Vec<u8>>>,
    events: Receiver<Event>,
    stderr: String,
}

impl<T> Piped<T> {
    fn start(command: &[String], records: Stream<T>) -> Self {
        let name = command.join(" ");
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap_or_else(|cause| fail(format_args!("cannot start `{name}`: {cause}")));
        let ((feed, fed), (tell, events)) = (mpsc::channel(), mpsc::sync_channel(2));
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(stdin), Some(stdout), Some(stderr)) = pipes else {
            unreachable!("all are piped")
        };
        let piped = Self { name, child, records, feed: Some(feed), events, stderr: String::new() };
        let (input, output) = (tell.clone(), tell.clone());
        thread::spawn(move || write_input(stdin, &fed, &input));
        thread::spawn(move || read_output(stdout, &output));
        thread::spawn(move || tell.send(Event::Stderr(read_tail(stderr))));
        piped
    }
}

/// A command need not read all that it is given, as `head` doesn't.
fn write_input(mut stdin: impl Write, fed: &Receiver<Vec<u8>>, tell: &SyncSender<Event>) {
    while tell.send(Event::Hungry).is_ok()
        && fed.recv().is_ok_and(|bytes| stdin.write_all(&bytes).is_ok())
    {}
}

fn read_output(stdout: impl Read, tell: &SyncSender<Event>) {
    let mut lines =
        Lines::new(stdout, Decoding::plain("have the command print UTF-8"), 0..u64::MAX);
    loop {
        let event = match lines.by_ref().take(BATCH_RECORDS).collect::<io::Result<Vec<_>>>() {
            Ok(lines) if lines.is_empty() => return,
            Ok(lines) => Event::Lines(lines),
            Err(cause) => Event::Unreadable(cause.to_string()),
        };
        if tell.send(event).is_err() {
            return;
        }
    }
}

/// Copies it to the executor's log, and keeps its end for the error.
fn read_tail(stderr: impl Read) -> String {
    let (mut stderr, mut tail) = (BufReader::new(stderr), Vec::new());
    while let Ok(bytes @ [_, ..]) = stderr.fill_buf() {
        let _ = io::stderr().write_all(bytes);
        tail.extend_from_slice(bytes);
        tail.drain(..tail.len().saturating_sub(PIPE_STDERR_BYTES));
        let read = bytes.len();
        stderr.consume(read);
    }
    String::from_utf8_lossy(&tail).trim().to_owned()
}

impl<T: Display> Iterator for Piped<T> {
    type Item = Batch<String>;

    fn next(&mut self) -> Option<Self::Item> {
        let name = &self.name;
        loop {
            match self.events.recv_timeout(CANCEL_CHECK) {
                Ok(Event::Lines(lines)) => return Some(Batch::Owned(lines)),
                Ok(Event::Hungry) => {
                    let bytes = self.records.next().map(|batch| {
                        let mut bytes = Vec::new();
                        let written = batch.iter().try_for_each(|one| writeln!(bytes, "{one}"));
                        written.map_or_else(|cause| fail(cause), |()| bytes)
                    });
                    self.feed.take_if(|feed| bytes.is_none_or(|bytes| feed.send(bytes).is_err()));
                }
                Ok(Event::Unreadable(cause)) => {
                    fail(format_args!("the output of `{name}`: {cause}"))
                }
                Ok(Event::Stderr(tail)) => self.stderr = tail,
                Err(RecvTimeoutError::Timeout) => stream::stop_if_cancelled(),
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        match self.child.wait() {
            Ok(status) if status.success() => None,
            Ok(status) => fail(format!("`{name}` ended with {status}\n{}", self.stderr).trim_end()),
            Err(cause) => fail(format_args!("cannot wait for `{name}`: {cause}")),
        }
    }
}

impl<T> Drop for Piped<T> {
    fn drop(&mut self) {
        // Both are harmless once it has been waited for.
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
