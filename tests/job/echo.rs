//! A driver that prints that many numbered lines, then one on stderr, and exits with that code.

use std::io::{BufWriter, Write};

use bobbin::Result;

pub(crate) fn run(lines: u64, code: i32) -> Result<()> {
    let mut out = BufWriter::new(std::io::stdout());
    (0..lines).for_each(|line| writeln!(out, "{line}").unwrap());
    out.flush().unwrap();
    eprintln!("the driver is done");
    if code != 0 {
        std::process::exit(code);
    }
    Ok(())
}
