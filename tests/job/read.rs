//! Prints a text file's lines, each after the value that a variable has in the task that read it.

use bobbin::{Context, Result};

pub(crate) fn run(ctx: &Context, path: &str, variable: &str) -> Result<()> {
    let lines = ctx.text_file(path)?.with(variable.to_owned()).map(|variable, line| {
        format!("{} {line}", std::env::var(variable).unwrap_or_else(|_| "unset".to_owned()))
    });
    lines.collect()?.iter().for_each(|line| println!("{line}"));
    Ok(())
}
