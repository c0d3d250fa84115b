//! From the flags of `run`, or its spec, to an application.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use bobbin_protocol::messages::{Command, MasterPlace, Needs, Program, Shape};
use bobbin_protocol::{Cores, Memory, Resources};

use super::plan::{Plan, Role};
use super::{AS_MASTER, RunArgs, SHIPPED_NAME, Sizes, spec};
use crate::limits::{GANG_MEMBERS, MASTER_MEMORY, MEMORY_PER_OUTPUT, OUTPUTS_PROVIDED_FOR};
use crate::program::{Upload, check_names};
use crate::submit::Application;

/// A role on its way into a plan, with the files on this machine that it ships.
#[derive(Clone, Default)]
pub(super) struct Draft {
    pub(super) env: BTreeMap<String, String>,
    pub(super) needs: Needs,
    pub(super) uploads: Vec<Upload>,
}

pub(crate) fn prepare(args: &RunArgs) -> Result<Application> {
    let (common, here) = (&args.common, Path::new(""));
    let mut flags = Draft {
        env: common.env.iter().cloned().collect(),
        needs: common.needs(),
        uploads: Upload::all(&common.files)?,
    };
    for archive in &args.archives {
        flags.uploads.push(Upload::archive(here, archive)?);
    }
    let (name, spec) = match &args.spec {
        Some(path) => (path.file_stem(), spec::read(path, &flags)?),
        None => {
            let roles = vec![flags.finish(here, &args.command, &args.sizes)?];
            (Path::new(&args.command[0]).file_name(), spec::Spec { roles, ..Default::default() })
        }
    };
    let (roles, uploads): (Vec<Role>, Vec<Vec<Upload>>) = spec.roles.into_iter().unzip();
    let plan = Plan {
        roles,
        gang: args.gang || args.spec.is_some(),
        retries: args.retries.or(spec.retries).unwrap_or(0),
        fail_fast: args.fail_fast,
        tag: args.tag,
    };
    let count = plan.count();
    ensure!(
        !plan.gang || count <= GANG_MEMBERS,
        "a gang may have {GANG_MEMBERS} containers, not {count}"
    );

    let mut own = Upload::of_program(Path::new("/proc/self/exe"))?;
    own.file.name = SHIPPED_NAME.to_owned();
    let words = [vec![AS_MASTER.to_owned()], plan.to_args()].concat();
    let memory = MASTER_MEMORY.0 + MEMORY_PER_OUTPUT.0 * count.min(OUTPUTS_PROVIDED_FOR);
    let master = MasterPlace::Container(Resources::new(Cores::MASTER, Memory(memory >> 20 << 20)));
    let at_once = |Role { shape, .. }: &Role| Shape {
        count: if plan.gang { shape.count } else { 1 },
        ..shape.clone()
    };
    let workers = plan.roles.iter().map(at_once).collect();
    let mut app = Application::new(common, (own, words), for_master(uploads), master, workers)?;
    let submission = &mut app.submission;
    // The user's variables are meant for the user's program.
    submission.command.env.clear();
    submission.timeout = submission.timeout.or(spec.timeout);
    let name = name.map(|name| name.to_string_lossy().into_owned());
    submission.name =
        common.name.clone().or(spec.name).or(name).unwrap_or_else(|| "run".to_owned());
    Ok(app)
}

/// A container may ship only what its master did. The master reads none of it, so each content
/// comes once, packed, and under a name that no other role's file has.
fn for_master(uploads: Vec<Vec<Upload>>) -> Vec<Upload> {
    let distinct: BTreeMap<_, _> =
        uploads.into_iter().flatten().map(|it| (it.file.hash, it)).collect();
    let rename = |(index, mut upload): (usize, Upload)| {
        (upload.file.name, upload.file.unpack) = (format!("file-{index}"), false);
        upload
    };
    distinct.into_values().enumerate().map(rename).collect()
}

impl Draft {
    /// The role that runs `words`, where a relative path starts from `base`, and all that it ships.
    pub(super) fn finish(
        mut self,
        base: &Path,
        words: &[String],
        sizes: &Sizes,
    ) -> Result<(Role, Vec<Upload>)> {
        let (word, args) = words.split_first().context("the command is empty")?;
        ensure!(!word.is_empty(), "the command's first word is empty: it names the program");
        let files = self.uploads.iter().map(|upload| upload.file.clone()).collect();
        let program = self.program(base, word)?;
        let command = Command { program, args: args.to_vec(), env: self.env, files };
        check_names(&command)?;
        let (shape, most) = (sizes.shape(self.needs), sizes.most());
        Ok((Role { name: None, command, shape, most, awaited: true }, self.uploads))
    }

    fn program(&mut self, base: &Path, word: &str) -> Result<Program> {
        let path = Path::new(word);
        let top = path.components().find(|part| *part != Component::CurDir);
        let holds = |upload: &Upload| {
            top == Some(Component::Normal(upload.file.name.as_ref()))
                && (word.contains('/') || !upload.file.unpack)
        };
        if self.uploads.iter().any(holds) {
            return Ok(Program::Installed(format!("./{}", word.trim_start_matches("./"))));
        }
        if path.is_absolute() || !word.contains('/') {
            return Ok(Program::Installed(word.to_owned()));
        }
        let upload = Upload::of(&base.join(path))?;
        self.uploads.push(upload.clone());
        Ok(Program::Shipped(upload.file))
    }
}
