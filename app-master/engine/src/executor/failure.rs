//! How a task ends early. Every failure unwinds, so streams of records are plain iterators.

use std::backtrace::Backtrace;
use std::cell::Cell;
use std::fmt::Display;
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

use crate::Task;
use crate::limits::MESSAGE_BYTES;
use crate::wire::Failure;

thread_local! {
    /// What the hook saw of this thread's latest panic in a task.
    static PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Fails the current task with this message. It is tried again, as after a panic.
#[cold]
pub fn fail(message: impl Display) -> ! {
    interrupt(Failure::Error(message.to_string()))
}

/// Fails the current task's jobs with this message, for a flaw that every try would meet.
#[cold]
pub fn give_up(message: impl Display) -> ! {
    interrupt(Failure::Hopeless(message.to_string()))
}

#[cold]
pub(crate) fn interrupt(failure: Failure) -> ! {
    panic::resume_unwind(Box::new(failure))
}

/// Runs `work`, and says why if it unwinds.
pub(super) fn attempt<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    let payload = match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(value) => return Ok(value),
        Err(payload) => payload,
    };
    let seen = PANIC.take().unwrap_or_else(|| "it panicked: see the executor's log".to_owned());
    let mut failure = payload.downcast().map_or(Failure::Error(seen), |failure| *failure);
    if let Failure::Error(message) | Failure::Hopeless(message) = &mut failure {
        message.truncate(message.floor_char_boundary(MESSAGE_BYTES));
    }
    Err(failure)
}

/// Makes panics in tasks into reports. Those of other threads go to the hook that was there.
pub(super) fn catch_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| match Task::current() {
            // With `panic = "abort"` no report is ever sent, so the log must have it.
            Some(_) if cfg!(panic = "unwind") => PANIC.set(Some(describe(info))),
            _ => previous(info),
        }));
    });
}

fn describe(info: &PanicHookInfo<'_>) -> String {
    let message = info.payload_as_str().unwrap_or("with a value that is not text");
    let message = &message[..message.floor_char_boundary(MESSAGE_BYTES / 2)];
    let place = info.location().map(|place| format!(" at {place}")).unwrap_or_default();
    let frames = own_frames(&Backtrace::force_capture().to_string());
    format!("panicked{place}: {message}\nbacktrace:\n{frames}")
}

/// Leaves out the frames of the standard library's and Bobbin's own functions.
fn own_frames(backtrace: &str) -> String {
    let (mut lines, mut kept) = (backtrace.lines().peekable(), Vec::new());
    while let Some(frame) = lines.next() {
        let place = lines.next_if(|line| line.trim_start().starts_with("at "));
        let name = frame.split_once(": ").map_or("", |(_, name)| name);
        if !is_plumbing(name, place) {
            kept.extend([frame].into_iter().chain(place));
        }
    }
    if kept.is_empty() {
        return "  (the program's functions were inlined; a debug build shows them)".into();
    }
    kept.join("\n")
}

/// An inlined frame has a place and no module, and one without debug information the reverse.
fn is_plumbing(name: &str, place: Option<&str>) -> bool {
    const MODULES: [&str; 6] =
        ["std::", "core::", "alloc::", "__rust", "bobbin::", "bobbin_engine::"];
    const PLACES: [&str; 5] =
        ["/sysdeps/", "/rustc/", "app-master/rdd/src/", "app-master/engine/src/", "/nptl/"];
    let name = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
    MODULES.iter().any(|module| name.starts_with(module))
        || match place {
            Some(place) => PLACES.iter().any(|own| place.contains(own)),
            None => !name.contains("::") || name.contains(" as core::"),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backtrace_keeps_only_the_programs_frames() {
        let own = "   1: job::parse\n             at ./src/main.rs:9:5\n   2: regex::Regex::new";
        let plumbing =
            "   3: map<job::Row>\n             at /rustc/5980/library/core/src/option.rs:1:2
   4: next<job::Row>\n             at /git/bobbin/app-master/rdd/src/stream.rs:3:4
   5: <usize as core::iter::Sum>::sum\n   6: <unknown>";
        assert_eq!(own_frames(&format!("   0: std::panicking::begin\n{own}\n{plumbing}")), own);
    }
}
