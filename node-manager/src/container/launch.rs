//! From the RM's order to a running shim.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use bobbin_protocol::messages::{Exit, Launch, LogStream, Program};
use bobbin_protocol::{CONTEXT_VARIABLE, ContainerContext, HostNode};
use rustix::fs::{CWD, Mode};

use super::Supervisor;
use crate::account::{Login, log_in, switches_account};
use crate::archive::Tree;
use crate::download::download;
use crate::folder::{PASSAGE, PRIVATE, blocking, make};
use crate::host::Node;
use crate::limits::{EXIT_ROOM_BYTES, LOG_HEAD_BYTES};
use crate::offer::{GPU_ORDER, VISIBLE_GPUS};
use crate::processes::Mark;
use crate::record::{self, LogPlan, Plan};

/// Fetches a container's files, runs it, and gives its exit.
pub(crate) async fn launch(
    node: Arc<Node>,
    launch: Launch,
    gpus: Vec<String>,
    supervisor: &mut Supervisor,
) -> Exit {
    let launch = Arc::new(launch);
    let folder = node.folder.container(launch.id);
    let unusable = format!("cannot set up {}", folder.path().display());
    let start = async {
        let shared = (node.clone(), launch.clone());
        blocking(move || make_folders(&shared.0, &shared.1)).await.context(unusable.clone())?;
        let shared = (node.clone(), launch.clone());
        let prepare = async {
            let (min_uid, (node, launch)) = (node.confinement.min_uid, shared.clone());
            let login = if switches_account(&launch.user) {
                Some(blocking(move || log_in(&launch.user, min_uid, node.folder.path())).await?)
            } else {
                None
            };
            anyhow::Ok((login, place_files(&shared.0, &shared.1).await?))
        };
        // Only this step can take long, and it alone leaves nothing half done when dropped.
        let (login, archives) = tokio::select! {
            biased;
            exit = supervisor.stopped() => return Ok(exit),
            prepared = prepare => prepared?,
        };
        let (shims, app) = (node.shims.clone(), launch.id.app());
        blocking(move || {
            for (top, tree) in archives {
                tree.link_at(&top).with_context(|| format!("cannot set up {}", top.display()))?;
            }
            write_plan(&node, &launch, gpus, login).context(unusable)
        })
        .await?;
        let (shim, bell) = shims.engage(app, &folder).await?;
        let exit = supervisor.watch(Some(bell)).await;
        // Without a record, the shim is dead or may be at work still.
        if folder.exit().exists() {
            shims.keep(shim)
        } else {
            shim.dismiss()
        }
        anyhow::Ok(exit)
    };
    start.await.unwrap_or_else(|error| Exit::NotStarted(format!("{error:#}")))
}

/// The folders that hold the NM's records stay its own, so that no container can put a link in the
/// place of anything that the NM or the shim opens by its path.
fn make_folders(node: &Node, launch: &Launch) -> Result<()> {
    let folder = node.folder.container(launch.id);
    node.logs.create(launch.id).context("cannot make its logs")?;
    make(&node.folder.app(launch.id.app()), PASSAGE)?;
    make(folder.path(), PASSAGE)?;
    for path in [node.folder.app_data(launch.id.app()), folder.work(), folder.tmp()] {
        make(&path, PRIVATE)?;
    }
    for pipe in [folder.stop(), folder.bell()] {
        rustix::fs::mkfifoat(CWD, pipe, Mode::RUSR | Mode::WUSR)?;
    }
    // It will hold the end of the container's stderr.
    let mut room =
        File::options().write(true).create_new(true).mode(0o600).open(folder.exit_room())?;
    Ok(room.write_all(&[0; EXIT_ROOM_BYTES])?)
}

/// Links its files. Its archives are only unpacked, and given with the folders that they are to be.
async fn place_files(node: &Node, launch: &Launch) -> Result<Vec<(PathBuf, Arc<Tree>)>> {
    let (folder, mut archives) = (node.folder.container(launch.id), Vec::new());
    for file in launch.command.shipped() {
        let name = &file.name;
        let plain = Path::new(name).file_name().is_some_and(|last| last == name.as_str());
        if !plain {
            folder.blame_command();
            bail!("a shipped file needs a plain name, without a folder, not `{name}`");
        }
        let fetch = async |into: &File| download(node.membership.subscribe(), file, into).await;
        let parent = if file.unpack { folder.archives() } else { folder.work() };
        make(&parent, PRIVATE)?;
        let placed = node.cache.place(file.hash, &parent.join(name), fetch).await;
        placed.with_context(|| format!("cannot fetch {name}"))?;
        if file.unpack {
            let tree = node.archives.unpack(file.hash, File::open(parent.join(name))?).await;
            // A bad disk is found by its own check.
            let tree = tree.inspect_err(|_| folder.blame_command());
            let tree = tree.with_context(|| format!("cannot unpack {name}"))?;
            archives.push((folder.work().join(name), tree));
        }
    }
    Ok(archives)
}

fn write_plan(node: &Node, launch: &Launch, gpus: Vec<String>, login: Option<Login>) -> Result<()> {
    let Launch { id, resources, ref command, ref credential, .. } = *launch;
    let folder = node.folder.container(id);
    let member = node.membership.borrow().clone().context("the node has not joined")?;
    let host = HostNode::new(
        member.info.name.clone(),
        member.info.address,
        node.folder.app_data(id.app()),
    );
    let profile = member.profile.with_credential(credential.clone());
    ContainerContext::new(id, resources, profile, Some(host)).save(&folder.context())?;

    let mut env: BTreeMap<String, OsString> =
        [("HOME".into(), folder.work().into()), ("TMPDIR".into(), folder.tmp().into())].into();
    env.extend(std::env::var_os("PATH").map(|path| ("PATH".into(), path)));
    if let Some(Login { account, home }) = &login {
        // The shim gives it its working folder, once it has looked at the program there.
        for path in [node.folder.app_data(id.app()), folder.tmp(), folder.context()] {
            account.give(&path)?;
        }
        env.extend(["USER", "LOGNAME"].map(|key| (key.into(), launch.user.as_str().into())));
        env.extend(home.iter().map(|home| ("HOME".into(), home.into())));
    }
    env.extend(command.env.iter().map(|(key, value)| (key.clone(), value.into())));
    env.insert(CONTEXT_VARIABLE.into(), folder.context().into());
    env.remove(bobbin_metrics::FILE_VARIABLE);
    if id.is_master() {
        env.insert(bobbin_metrics::FILE_VARIABLE.into(), folder.metrics().into());
    }
    env.insert(VISIBLE_GPUS.into(), gpus.join(",").into());
    // Under two orders, two containers' indices could mean one GPU.
    env.remove(GPU_ORDER);
    env.extend(std::env::var_os(GPU_ORDER).map(|order| (GPU_ORDER.into(), order)));
    let (program, shipped) = match &command.program {
        Program::Shipped(file) => (folder.work().join(&file.name).into(), true),
        Program::Installed(name) => (name.into(), false),
    };
    let log = |stream, cap| LogPlan { path: node.logs.path(id, stream).into(), cap };
    // A master's stdout is its application's result.
    let stdout = log(LogStream::Stdout, if id.is_master() { u64::MAX } else { LOG_HEAD_BYTES });
    let stderr = log(LogStream::Stderr, LOG_HEAD_BYTES);
    let (args, mark) = (command.args.clone(), Mark::new());
    let plan = Plan {
        resources,
        counted: launch.counted.clone(),
        gpus,
        max_processes: node.confinement.max_processes,
        cgroup: node.confinement.cgroups.as_ref().map(|home| home.of(id, mark)),
        mark,
        program,
        shipped,
        args,
        env,
        stdout,
        stderr,
        account: login.map(|login| login.account),
    };
    Ok(record::write(&folder.plan(), &plan)?)
}
