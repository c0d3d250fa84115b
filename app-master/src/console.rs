//! This command's stdout and stderr, which a job's output shares with the progress bars.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};
use std::io::{self, IsTerminal, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use bobbin_protocol::messages::{Activity, LogStream};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

const BAR: &str = "{bar:24} {pos:>5}/{len:<5} {prefix:<20} {wide_msg}";

/// Whoever was reading the output has stopped, as `head` does.
#[derive(Debug)]
pub(crate) struct ReaderGone;

impl ReaderGone {
    /// What a shell reports for any command that SIGPIPE ends.
    pub(crate) const EXIT_CODE: u8 = 141;
}

impl Display for ReaderGone {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str("its submitter's output was closed")
    }
}

impl std::error::Error for ReaderGone {}

/// The two output streams. Clones share them.
#[derive(Clone)]
pub(crate) struct Console {
    /// Nothing unless stderr is a terminal that can redraw.
    screen: Option<Arc<Mutex<Screen>>>,
}

struct Screen {
    area: MultiProgress,
    bars: BTreeMap<u64, ProgressBar>,
    /// The job has left a line unfinished, perhaps a prompt, and a bar would erase it.
    mid_line: bool,
}

impl Console {
    pub(crate) fn new() -> Self {
        let screen = Screen { area: MultiProgress::new(), bars: BTreeMap::new(), mid_line: false };
        Self { screen: (!screen.area.is_hidden()).then(|| Arc::new(Mutex::new(screen))) }
    }

    /// Whether [`Self::draw`] shows anything.
    pub(crate) fn has_bars(&self) -> bool {
        self.screen.is_some()
    }

    /// Says one line of this command's own on stderr.
    pub(crate) fn note(&self, line: impl Display) {
        // There is nowhere left to report that stderr has failed.
        let _ = self.write_now(LogStream::Stderr, format!("{line}\n").as_bytes());
    }

    /// Writes bytes as they are, and waits for a slow reader without blocking the caller's thread.
    pub(crate) async fn write(
        &self,
        stream: LogStream,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<()> {
        let console = self.clone();
        match tokio::task::spawn_blocking(move || console.write_now(stream, bytes.as_ref())).await?
        {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(ReaderGone.into()),
            other => other.context("cannot write the output"),
        }
    }

    fn write_now(&self, stream: LogStream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            LogStream::Stdout => self.write_to(io::stdout(), bytes),
            LogStream::Stderr => self.write_to(io::stderr(), bytes),
        }
    }

    fn write_to(&self, mut out: impl Write + IsTerminal, bytes: &[u8]) -> io::Result<()> {
        let screen = if out.is_terminal() { self.screen() } else { None };
        let mut write = || out.write_all(bytes).and_then(|()| out.flush());
        let (Some(mut screen), Some(&last)) = (screen, bytes.last()) else { return write() };
        screen.mid_line = last != b'\n';
        if screen.mid_line {
            screen.draw(&[]);
        }
        if screen.bars.is_empty() { write() } else { screen.area.suspend(write) }
    }

    /// Shows a bar for each of these activities, and for no other.
    pub(crate) fn draw(&self, activities: &[Activity]) {
        if let Some(mut screen) = self.screen().filter(|screen| !screen.mid_line) {
            screen.draw(activities);
        }
    }

    fn screen(&self) -> Option<MutexGuard<'_, Screen>> {
        Some(self.screen.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Screen {
    fn draw(&mut self, activities: &[Activity]) {
        let ended = |id: &u64, _: &mut _| activities.iter().all(|activity| activity.id != *id);
        for (_, bar) in self.bars.extract_if(.., ended) {
            bar.finish_and_clear();
            self.area.remove(&bar);
        }
        for activity in activities {
            let bar = self.bars.entry(activity.id).or_insert_with(|| {
                let style = ProgressStyle::with_template(BAR).expect("the template is well formed");
                self.area.add(ProgressBar::no_length().with_style(style))
            });
            bar.update(|state| {
                state.set_len(activity.total);
                state.set_pos(activity.done);
            });
            bar.set_prefix(format!(
                "{} running, {}s",
                activity.running,
                activity.elapsed.as_secs()
            ));
            bar.set_message(activity.label.clone());
        }
    }
}
