//! A submission, from the command line to the application's end.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bobbin_engine::settings::Settings;
use bobbin_protocol::messages::{
    Command, LogStream, MasterPlace, Program, Shape, Submission, Submitted,
};
use bobbin_protocol::{AppId, Cores, Resources};

use crate::cli::{DeployMode, JobArgs};
use crate::console::{Console, ReaderGone};
use crate::link::Link;
use crate::local_cluster::LocalCluster;
use crate::program::{Upload, check_job};
use crate::signals::{Interrupted, Signals};
use crate::{attach, client_mode};

/// How long a submitter that is leaving waits for its application to be killed.
const KILL_PATIENCE: Duration = Duration::from_secs(15);

/// A job that has been checked, and is ready to send.
pub(crate) struct Job {
    pub(crate) program: Upload,
    pub(crate) files: Vec<Upload>,
    pub(crate) submission: Submission,
    detach: bool,
}

/// Runs the job, and gives the exit code.
pub(crate) async fn run(args: &JobArgs, profile: Option<&Path>, console: &Console) -> Result<u8> {
    let job = Job::prepare(args)?;
    let mut signals = Signals::catch()?;
    let outcome = match args.local_cluster {
        None => job.run(profile, &mut signals, console).await,
        Some(nodes) => {
            let mut cluster = LocalCluster::new()?;
            let outcome = match signals.guard(cluster.start(nodes)).await {
                Ok(profile) => job.run(Some(&profile), &mut signals, console).await,
                Err(error) => Err(error),
            };
            cluster.stop().await;
            outcome
        }
    };
    outcome.or_else(|error| error.downcast().map(Interrupted::exit_code))
}

impl Job {
    fn prepare(args: &JobArgs) -> Result<Self> {
        let common = &args.common;
        let (path, job_args) = args.command.split_first().context("name a program to run")?;
        check_job(Path::new(path), args.deploy_mode == DeployMode::Client)?;
        let program = Upload::of(Path::new(path))?;
        let files = common.files.iter().map(|path| Upload::of(path)).collect::<Result<Vec<_>>>()?;
        let mut names = BTreeSet::from([&program.file.name]);
        for name in files.iter().map(|upload| &upload.file.name) {
            ensure!(
                names.insert(name),
                "two shipped files are named {name}: they share one folder, so rename one"
            );
        }

        let settings = settings(args)?;
        let mut env: BTreeMap<_, _> = common.env.iter().cloned().collect();
        env.extend(settings.to_env());
        let submission = Submission {
            token: token(),
            name: common.name.clone().unwrap_or_else(|| program.file.name.clone()),
            queue: common.queue.clone(),
            priority: common.priority,
            unique: common.unique.clone(),
            timeout: common.timeout,
            command: Command {
                program: Program::Shipped(program.file.clone()),
                args: job_args.to_vec(),
                env,
                files: files.iter().map(|upload| upload.file.clone()).collect(),
            },
            master: match args.deploy_mode {
                DeployMode::Client => MasterPlace::Client,
                DeployMode::Cluster => {
                    MasterPlace::Container(Resources::new(Cores::MASTER, args.driver_memory))
                }
            },
            workers: vec![Shape {
                count: 1,
                least: settings.least_executor(),
                needs: common.needs(),
                spread: false,
            }],
        };
        Ok(Self { program, files, submission, detach: common.detach })
    }

    async fn run(
        &self,
        profile: Option<&Path>,
        signals: &mut Signals,
        console: &Console,
    ) -> Result<u8> {
        let link = signals.guard(Link::open(profile, console)).await?;
        let outcome = self.run_on(&link, signals, console).await;
        link.close().await;
        outcome
    }

    async fn run_on(&self, link: &Link, signals: &mut Signals, console: &Console) -> Result<u8> {
        let rm = link.rm().await;
        for Upload { path, file } in self.files.iter().chain([&self.program]) {
            let upload = async { Ok(rm.upload(path, file).await?) };
            let sent = signals.guard(upload).await;
            sent.with_context(|| format!("cannot upload {}", path.display()))?;
        }
        // A signal waits for this answer: only with the id can the application be killed.
        let Submitted { app, twin, client_master } = rm.submit(self.submission.clone()).await?;
        if twin {
            console.note(format_args!("{app} is live with this --unique key; starting no other"));
        }
        if self.detach {
            return console.write(LogStream::Stdout, format!("{app}\n")).await.map(|()| 0);
        }
        if !twin {
            console.note(format_args!("submitted {app}"));
        }
        let attend = async {
            match client_master {
                Some(master) => client_mode::run(self, master, link, console).await,
                None => attach::with_output(app, link, console).await,
            }
        };
        let outcome = signals.guard(attend).await;
        match &outcome {
            Ok(_) => {}
            Err(why) if twin && why.is::<Interrupted>() => {
                console.note(format_args!("left {app} running: another command started it"));
            }
            Err(_) if twin => {}
            Err(why) => abandon(app, why, link, signals, console).await,
        }
        outcome
    }
}

/// Kills the application that this command can no longer attend to.
async fn abandon(
    app: AppId,
    why: &anyhow::Error,
    link: &Link,
    signals: &mut Signals,
    console: &Console,
) {
    let reason = format!("{why:#}");
    let kill = tokio::time::timeout(KILL_PATIENCE, attach::kill(app, &reason, link));
    match signals.guard(async { kill.await? }).await {
        // As in any pipeline, a reader that has had enough is no news.
        Ok(_) if why.is::<ReaderGone>() => {}
        Ok(report) if why.is::<Interrupted>() => console.note(attach::ending(&report)),
        Ok(_) => {}
        Err(_) => console
            .note(format_args!("{app} may still be running: end it with `app-master kill {app}`")),
    }
}

fn settings(args: &JobArgs) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.executors = args.executors;
    settings.executor_cores = args.executor_cores;
    settings.executor_memory = args.executor_memory;
    settings.scheduler.clone_from(&args.scheduler);
    settings.submit_dir = Some(std::env::current_dir().context("cannot find the working folder")?);
    Ok(settings)
}

/// 128 bits that no other submission has. The system seeds each process's hasher at random.
fn token() -> u128 {
    let random = RandomState::new();
    u128::from(random.hash_one(0)) << 64 | u128::from(random.hash_one(1))
}
