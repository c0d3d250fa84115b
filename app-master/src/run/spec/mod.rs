//! A spec: the roles of one gang, in TOML.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroU32;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, ensure};
use bobbin_protocol::{Cores, Memory};
use serde::{Deserialize, Deserializer, de};
use toml::{Spanned, Value};

use super::Sizes;
use super::plan::{Role, peers_variable};
use super::prepare::Draft;
use crate::limits::{ROLE_NAME_BYTES, SPEC_BYTES};
use crate::program::Upload;

/// A spec that has been checked, and whose files have been found.
#[derive(Default)]
pub(super) struct Spec {
    pub(super) name: Option<String>,
    pub(super) retries: Option<u32>,
    pub(super) timeout: Option<Duration>,
    pub(super) roles: Vec<(Role, Vec<Upload>)>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Top {
    name: Option<String>,
    until: Option<Spanned<String>>,
    retries: Option<u32>,
    #[serde(deserialize_with = "parsed::<_, humantime::Duration>")]
    timeout: Option<humantime::Duration>,
    files: Vec<Spanned<String>>,
    archives: Vec<Spanned<String>>,
    env: BTreeMap<Spanned<String>, Word>,
    roles: BTreeMap<Spanned<String>, RoleTable>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a role, as in [roles.worker]")]
struct RoleTable {
    command: Option<Spanned<Words>>,
    containers: Option<NonZeroU32>,
    #[serde(deserialize_with = "parsed")]
    cores: Option<Cores>,
    #[serde(deserialize_with = "parsed")]
    memory: Option<Memory>,
    spread: bool,
    resources: BTreeMap<String, NonZeroU32>,
    require: BTreeMap<String, Word>,
    files: Vec<Spanned<String>>,
    archives: Vec<Spanned<String>>,
    env: BTreeMap<Spanned<String>, Word>,
}

/// A value that a process is given as text.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Word(String);

impl TryFrom<Value> for Word {
    type Error = String;

    /// A fraction is refused, since `3.10` would arrive as `3.1`.
    fn try_from(value: Value) -> Result<Self, String> {
        match value {
            Value::String(text) if text.contains('\0') => Err("no process can take a NUL".into()),
            Value::String(text) => Ok(Self(text)),
            Value::Integer(_) | Value::Boolean(_) => Ok(Self(value.to_string())),
            _ => Err(format!("expected text in quotes, and found this {}", value.type_str())),
        }
    }
}

/// A command: a program and its arguments, or a line for the shell.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct Words(Vec<String>);

impl TryFrom<Value> for Words {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let words = match value {
            Value::Array(words) => words,
            Value::String(line) if line.trim().is_empty() => Vec::new(),
            // The shell would take a carriage return as part of a word.
            Value::String(line) => {
                vec!["sh".into(), "-c".into(), line.replace("\r\n", "\n").into()]
            }
            _ => return Err("expected a line for the shell, or a list of words".into()),
        };
        words
            .into_iter()
            .map(|word| Ok(Word::try_from(word)?.0))
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

/// Reads a value as its flag is read.
fn parsed<'de, D, T>(deserializer: D) -> Result<Option<T>, D::Error>
where
    D: Deserializer<'de>,
    T: std::str::FromStr<Err: Display>,
{
    let value = Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    text.parse().map(Some).map_err(de::Error::custom)
}

/// Reads the spec at `path`. Each role also gets what `flags` has, which overrides the spec.
pub(super) fn read(path: &Path, flags: &Draft) -> Result<Spec> {
    let load = || {
        ensure!(path.metadata()?.len() <= SPEC_BYTES, "it is longer than {}", Memory(SPEC_BYTES));
        Ok(std::fs::read_to_string(path)?)
    };
    let text = load().with_context(|| format!("cannot read the spec {}", path.display()))?;
    Source { path, text: &text }.spec(flags)
}

struct Source<'a> {
    path: &'a Path,
    text: &'a str,
}

impl Source<'_> {
    fn spec(&self, flags: &Draft) -> Result<Spec> {
        let top: Top = toml::from_str(self.text)
            .map_err(|error| self.fault(error.span().unwrap_or_default(), error.message()))?;
        let names = top.roles.keys().map(|name| name.get_ref().as_str()).collect::<Vec<_>>();
        if names.is_empty() {
            let path = self.path.display();
            return Err(anyhow!(
                "{path} has no role: add one such as [roles.worker], with a command"
            ));
        }
        if let Some(until) = top.until.as_ref().filter(|it| !names.contains(&it.get_ref().as_str()))
        {
            let problem = format!("there is no role `{until}`, only {}", names.join(", "));
            return Err(self.fault(until.span(), problem));
        }
        let shared = self.add(Draft::default(), &top.files, &top.archives, &top.env)?;
        let (mut roles, mut variables) = (Vec::new(), BTreeMap::new());
        for (name, table) in &top.roles {
            if let Some(other) = variables.insert(peers_variable(name.get_ref()), name) {
                let problem = format!("roles `{other}` and `{name}` are too alike: rename one");
                return Err(self.fault(name.span(), problem));
            }
            let (mut role, uploads) = self.role(name, table, shared.clone(), flags)?;
            role.name = Some(name.get_ref().clone());
            role.awaited = top.until.as_ref().is_none_or(|until| until == name);
            roles.push((role, uploads));
        }
        let Top { name, retries, timeout, .. } = top;
        Ok(Spec { name, retries, timeout: timeout.map(Into::into), roles })
    }

    fn role(
        &self,
        name: &Spanned<String>,
        table: &RoleTable,
        shared: Draft,
        flags: &Draft,
    ) -> Result<(Role, Vec<Upload>)> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        let text = name.get_ref();
        if !(1..=ROLE_NAME_BYTES).contains(&text.len()) || !text.chars().all(allowed) {
            let problem = format!("a role's name is up to {ROLE_NAME_BYTES} of a-z, 0-9, - and _");
            return Err(self.fault(name.span(), problem));
        }
        let Some(command) = &table.command else {
            return Err(self.fault(name.span(), format!("role `{name}` needs a `command`")));
        };
        let mut draft = self.add(shared, &table.files, &table.archives, &table.env)?;
        let counted = table.resources.iter().map(|(name, count)| (name.clone(), count.get()));
        let labels = table.require.iter().map(|(key, value)| (key.clone(), value.0.clone()));
        draft.needs.counted = counted.chain(flags.needs.counted.clone()).collect();
        draft.needs.labels = labels.chain(flags.needs.labels.clone()).collect();
        draft.env.extend(flags.env.clone());
        draft.uploads.extend_from_slice(&flags.uploads);
        let RoleTable { containers, cores, memory, spread, .. } = *table;
        let sizes = Sizes { containers, cores, memory, spread };
        let finished = draft.finish(self.folder(), &command.get_ref().0, &sizes);
        finished.map_err(|error| self.fault(command.span(), error))
    }

    fn add(
        &self,
        mut draft: Draft,
        files: &[Spanned<String>],
        archives: &[Spanned<String>],
        env: &BTreeMap<Spanned<String>, Word>,
    ) -> Result<Draft> {
        let files = files.iter().map(|it| (it, Upload::of(&self.folder().join(it.get_ref()))));
        let archives = archives.iter().map(|it| (it, Upload::archive(self.folder(), it.get_ref())));
        for (entry, upload) in files.chain(archives) {
            draft.uploads.push(upload.map_err(|error| self.fault(entry.span(), error))?);
        }
        for (name, value) in env {
            if name.get_ref().is_empty() || name.get_ref().contains(['=', '\0']) {
                return Err(self.fault(name.span(), "that cannot be a variable's name"));
            }
            draft.env.insert(name.get_ref().clone(), value.0.clone());
        }
        Ok(draft)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// An error that names the line on which `span` begins, and shows it.
    fn fault(&self, span: Range<usize>, problem: impl Display) -> Error {
        let index = self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        let line = self.text.lines().nth(index).unwrap_or_default().trim();
        let line = line.replace(char::is_control, " ");
        anyhow!("{}, line {}: {problem:#}\n    {line:.200}", self.path.display(), index + 1)
    }
}

#[cfg(test)]
mod tests;
