//! Client mode: the driver runs on this machine, as a child of this command.

use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use bobbin_protocol::messages::LogStream;
use bobbin_protocol::{CONTEXT_VARIABLE, ContainerContext, ContainerId, Credential, Resources};
use rustix::process::Signal;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;
use tokio::sync::SetOnce;

use crate::console::Console;
use crate::limits::SIGNAL_LAG;
use crate::link::Link;
use crate::signals::Interrupted;
use crate::submit::Application;
use crate::{attach, child};

/// Names the folder in which a driver that has no container finds the `--file`s.
const SHIPPED_DIR_VARIABLE: &str = "BOBBIN_SHIPPED_DIR";
/// A pipe's capacity.
const READ_BYTES: usize = 64 << 10;

/// Runs the driver as the master `id`, and gives the exit code. Dropping this kills the driver.
pub(crate) async fn run(
    job: &Application,
    (id, credential): (ContainerId, Credential),
    link: &Link,
    console: &Console,
) -> Result<u8> {
    let folder = tempfile::Builder::new().prefix("bobbin-driver-").tempdir()?;
    let profile = link.profile().with_credential(credential);
    let context = ContainerContext::new(id, Resources::default(), profile, None);
    let mut driver = start(job, &context, folder.path())?;
    let stdout = driver.stdout.take().expect("it was piped");
    let stderr = driver.stderr.take().expect("it was piped");

    let (app, exited, ended) = (id.app(), SetOnce::new(), SetOnce::new());
    let watch = async {
        let report = attach::until_end(app, link, console).await?;
        let _ = ended.set(());
        Ok(report)
    };
    let supervise = async {
        let status = tokio::select! {
            status = driver.wait() => Some(status?),
            // The application was killed or timed out, and a busy driver may never notice.
            _ = ended.wait() => driver.kill().await.map(|()| None)?,
        };
        let _ = exited.set(());
        let Some(status) = status else { return Ok(false) };
        if let Some(interrupted) = status.signal().and_then(Interrupted::by) {
            // Ctrl-C reaches both processes, and the driver may die before this one hears of it.
            // Heard later, it would pass for a second Ctrl-C, which calls off the kill.
            tokio::time::sleep(SIGNAL_LAG).await;
            return Err(interrupted.into());
        }
        let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0));
        link.persist(async |rm| rm.conclude(app, code).await).await?;
        Ok(status.code().is_some())
    };
    let (report, spoke, (), ()) = tokio::try_join!(
        watch,
        supervise,
        relay(stdout, LogStream::Stdout, &exited, console),
        relay(stderr, LogStream::Stderr, &exited, console),
    )?;
    Ok(attach::conclusion(&report, spoke, console))
}

fn start(job: &Application, context: &ContainerContext, folder: &Path) -> Result<Child> {
    let (context_path, shipped) = (folder.join("context"), folder.join("files"));
    context.save(&context_path)?;
    std::fs::create_dir(&shipped)?;
    // Copies, so that the driver and the executors agree even if an original changes.
    for upload in &job.files {
        std::fs::copy(&upload.path, shipped.join(&upload.file.name))
            .with_context(|| format!("cannot copy {}", upload.path.display()))?;
    }
    let command = &job.submission.command;
    child::tied(&job.program.path, Signal::KILL)
        .args(&command.args)
        .envs(&command.env)
        .env(CONTEXT_VARIABLE, context_path)
        .env(SHIPPED_DIR_VARIABLE, shipped)
        // Through this command, so that it neither tears the bars nor panics under `| head`.
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .with_context(|| format!("cannot start {}", job.program.path.display()))
}

/// Passes on all that the driver wrote. It doesn't wait for the pipe's end, which a process that
/// the driver left behind may hold open.
async fn relay(
    mut pipe: impl AsyncRead + AsFd + Unpin,
    stream: LogStream,
    exited: &SetOnce<()>,
    console: &Console,
) -> Result<()> {
    loop {
        let mut bytes = Vec::with_capacity(READ_BYTES);
        tokio::select! {
            biased;
            _ = exited.wait() => break,
            read = pipe.read_buf(&mut bytes) => if read? == 0 { return Ok(()) },
        }
        console.write(stream, bytes).await?;
    }
    let mut rest = vec![0; usize::try_from(rustix::io::ioctl_fionread(&pipe)?)?];
    pipe.read_exact(&mut rest).await?;
    console.write(stream, rest).await
}
