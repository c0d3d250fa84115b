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
    if let Failure::Error(message) = &mut failure {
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
    const PLUMBING: [&str; 6] =
        ["std::", "core::", "alloc::", "__rust", "bobbin::", "bobbin_engine::"];
    let mut keep = false;
    let lines = backtrace.lines().filter(|line| {
        if let Some((number, name)) = line.trim_start().split_once(": ")
            && number.parse::<u32>().is_ok()
        {
            let name = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
            keep = name.contains("::") && !PLUMBING.iter().any(|prefix| name.starts_with(prefix));
        }
        keep
    });
    match lines.collect::<Vec<_>>().join("\n") {
        none if none.is_empty() => {
            "  (the program's functions were inlined; a debug build shows them)".into()
        }
        frames => frames,
    }
}
