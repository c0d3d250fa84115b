//! Counts the lines of text files. A task that meets the line `poison` panics that many times.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, path: &str, failures: u32) -> Result<()> {
    let lines = ctx.text_file(path)?.with(failures).filter(|failures, line| {
        if line == "poison" && bobbin::task().attempt() < *failures {
            choke_on(line);
        }
        true
    });
    println!("lines {}", lines.count()?);
    Ok(())
}

#[inline(never)]
fn choke_on(line: &str) {
    panic!("cannot digest {line}");
}
