//! A Bobbin job as an application.

use std::path::Path;

use anyhow::{Context, Result};
use bobbin_engine::settings::Settings;
use bobbin_protocol::messages::{MasterPlace, Shape};
use bobbin_protocol::{Cores, Resources};

use crate::cli::{DeployMode, JobArgs};
use crate::credentials;
use crate::program::{Upload, check_job};
use crate::submit::Application;

pub(crate) fn prepare(args: &JobArgs) -> Result<Application> {
    let common = &args.common;
    let (path, job_args) = args.command.split_first().context("name a program to run")?;
    check_job(Path::new(path), args.deploy_mode == DeployMode::Client)?;
    let command = (Upload::of_program(Path::new(path))?, job_args.to_vec());
    let settings = settings(args)?;
    let master = match args.deploy_mode {
        DeployMode::Client => MasterPlace::Client,
        DeployMode::Cluster => {
            MasterPlace::Container(Resources::new(Cores::MASTER, args.driver_memory))
        }
    };
    let executor =
        Shape { count: 1, least: settings.least_executor(), needs: common.needs(), spread: false };
    let mut job =
        Application::new(common, command, Upload::all(&common.files)?, master, vec![executor])?;
    job.submission.command.env.extend(settings.to_env());
    let own = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    credentials::forward(&mut job.submission.command.env, own);
    Ok(job)
}

fn settings(args: &JobArgs) -> Result<Settings> {
    let mut settings = Settings::default();
    settings.executors = args.executors;
    settings.executor_cores = args.executor_cores;
    settings.executor_memory = args.executor_memory;
    settings.executor_idle = args.executor_idle;
    settings.locality_wait = args.locality_wait;
    settings.speculate = args.speculate;
    settings.carried_shuffle = args.carried_shuffle;
    settings.scheduler.clone_from(&args.scheduler);
    settings.submit_dir = Some(std::env::current_dir().context("cannot find the working folder")?);
    Ok(settings)
}
