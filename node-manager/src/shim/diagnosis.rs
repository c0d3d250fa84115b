//! Why a program cannot run on this node, and what cures it.

use std::env::consts::ARCH;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Error, Result, anyhow, bail};
use object::{Architecture, Object, ReadCache};
use rustix::io::Errno;

use crate::record::Plan;

/// A static build needs nothing of the node but its kernel.
fn rebuild() -> String {
    format!(
        "build it with `cargo build --release --target {ARCH}-unknown-linux-musl` \
         (after `rustup target add {ARCH}-unknown-linux-musl`)"
    )
}

/// The program as its submitter knows it.
fn name(plan: &Plan) -> String {
    let base = Path::new(&plan.program).file_name().filter(|_| plan.shipped);
    base.unwrap_or(&plan.program).display().to_string()
}

fn architecture(path: impl AsRef<Path>) -> Option<Architecture> {
    Some(object::File::parse(&ReadCache::new(File::open(path).ok()?)).ok()?.architecture())
}

/// As much of a program as says which machine it is for.
fn start_of(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(20).read_to_end(&mut start)?;
    Ok(start)
}

/// The class and the byte order in an ELF header, and the machine.
fn machine(start: &[u8]) -> [Option<&[u8]>; 2] {
    [start.get(4..6), start.get(18..20)]
}

/// Checked beforehand, since the kernel may hand a foreign program to an emulator, and the C
/// library hands what the kernel refuses to a shell.
pub(super) fn check_program(plan: &Plan) -> Result<()> {
    if !plan.shipped {
        return Ok(());
    }
    let start = start_of(&plan.program)?;
    if !start.starts_with(b"#!") && !start.starts_with(&object::elf::ELFMAG) {
        return Err(of_spawn(plan, &Errno::NOEXEC.into()));
    }
    // `architecture` reads all of a program's symbols, which takes milliseconds.
    if start_of("/proc/self/exe").is_ok_and(|own| machine(&own) != machine(&start))
        && let Some(built_for) = architecture(&plan.program)
        && architecture("/proc/self/exe").is_some_and(|own| own != built_for)
    {
        bail!("{} is built for {built_for:?}, and the node is {ARCH}: {}", name(plan), rebuild());
    }
    Ok(())
}

/// Explains the kernel's refusal to run the program.
pub(super) fn of_spawn(plan: &Plan, cause: &io::Error) -> Error {
    let (name, rebuild) = (name(plan), rebuild());
    match (Errno::from_io_error(cause), plan.shipped) {
        (Some(Errno::NOENT), true) => anyhow!(
            "{name} needs a loader or an interpreter that the node lacks: install that, or {rebuild}"
        ),
        (Some(Errno::NOENT), false) => anyhow!(
            "the node has no program {name}, or lacks its interpreter: install it there, or ship it"
        ),
        (Some(Errno::NOEXEC), _) => anyhow!(
            "{name} is neither an executable for {ARCH} Linux nor a script with a #! line: {rebuild}"
        ),
        (Some(Errno::ACCESS), true) => anyhow!(
            "the node may not run {name} ({cause}): its node manager needs a --dir on a file \
             system that is not mounted noexec"
        ),
        // The search ends so if any folder on the PATH is closed to the account.
        (Some(Errno::ACCESS), false) if plan.account.is_some() => anyhow!(
            "the node has no program {name} that its user may run: install it there, or ship it"
        ),
        (Some(Errno::ACCESS), false) => {
            anyhow!("{name} is not executable on the node: `chmod +x` it there, or ship it")
        }
        _ => anyhow!("cannot run {name}: {cause}"),
    }
}

/// Whether that refusal is for what was asked, rather than for the state of the node.
pub(super) fn is_commands_fault(plan: &Plan, cause: &io::Error) -> bool {
    match Errno::from_io_error(cause) {
        Some(Errno::ACCESS) => !plan.shipped,
        Some(Errno::NOENT | Errno::NOEXEC | Errno::NOTDIR | Errno::LOOP) => true,
        Some(Errno::NAMETOOLONG | Errno::TOOBIG) => true,
        _ => cause.kind() == io::ErrorKind::InvalidInput && cause.raw_os_error().is_none(),
    }
}

/// Recognises the dynamic loader's refusal, which comes as an ordinary exit. The loader begins its
/// lines with the program's path, which tells them from those of a program that the container ran.
pub(super) fn of_loader(plan: &Plan, code: i32, stderr: &str) -> Option<String> {
    let said = stderr.lines().next()?.strip_prefix(plan.program.to_str()?)?.strip_prefix(": ")?;
    let lack = match code {
        1 if said.contains("' not found (required by ") => said.split(" (required by ").next()?,
        127 => said.strip_prefix("error while loading shared libraries: ")?,
        _ => return None,
    };
    let (name, rebuild) = (name(plan), rebuild());
    Some(format!("{name} needs a library that the node lacks or has too old ({lack}): {rebuild}"))
}
