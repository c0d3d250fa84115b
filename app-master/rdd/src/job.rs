//! Where a job's `main` hands over.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;

use bobbin_engine::settings::Settings;
use bobbin_engine::{ContainerContext, Driver, Error, Role, take_role};
use bobbin_scheduler_plugins::task::{BUILT_IN, TaskScheduler, built_in};

use crate::context::refuse_in_task;
use crate::{Context, Result};

/// Tells `app-master` that a program is a job before it is uploaded. The name is the engine's
/// `JOB_SECTION`.
// SAFETY: the section is this library's own, and nothing gives its contents any meaning.
#[unsafe(link_section = ".bobbin_job")]
static MARK: [u8; 6] = *b"bobbin";

/// Runs `driver` as this program's driver, and gives the code to exit with. If it returns an
/// error, that is printed and the code is 1.
///
/// In an executor, this serves tasks instead. So whatever `main` does before it happens in every
/// process of the application, and a static that `driver` sets is empty in the executors.
///
/// ```
/// fn main() -> std::process::ExitCode {
///     bobbin::run(|ctx| {
///         println!("{}", ctx.range(0..1000, 4).map(|n| n * n).sum()?);
///         Ok(())
///     })
/// }
/// ```
pub fn run(driver: impl FnOnce(&Context) -> Result<()>) -> ExitCode {
    Job::new().run(driver)
}

/// A program that sets something up before it [`run`]s.
#[derive(Default)]
#[must_use = "a job does nothing until it is run"]
pub struct Job {
    schedulers: BTreeMap<String, Box<dyn TaskScheduler>>,
}

impl Job {
    /// One with nothing of its own.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers a task scheduler, which `--scheduler NAME` selects.
    pub fn scheduler(mut self, name: &str, scheduler: impl TaskScheduler + 'static) -> Self {
        self.schedulers.insert(name.to_owned(), Box::new(scheduler));
        self
    }

    /// As [`run`] does.
    pub fn run(self, driver: impl FnOnce(&Context) -> Result<()>) -> ExitCode {
        std::hint::black_box(&MARK);
        let Err(error) = self.drive(driver) else { return ExitCode::SUCCESS };
        // With stderr closed, the code still tells.
        let _ = writeln!(std::io::stderr(), "error: {}", crate::task::in_full(&*error));
        ExitCode::FAILURE
    }

    fn drive(self, driver: impl FnOnce(&Context) -> Result<()>) -> Result<()> {
        refuse_in_task()?;
        let Role::Driver(container) = take_role()? else { return Ok(()) };
        let running = Running(self.start(container, Settings::from_env()?)?);
        driver(&running.0)
    }

    pub(crate) fn start(
        mut self,
        container: Option<Box<ContainerContext>>,
        settings: Settings,
    ) -> Result<Context, Error> {
        refuse_in_task()?;
        let name = settings.scheduler.as_deref().unwrap_or(BUILT_IN[0]);
        let Some(scheduler) =
            self.schedulers.remove(name).or_else(|| built_in(name, settings.locality_wait))
        else {
            let own = self.schedulers.keys().map(String::as_str);
            let known = BUILT_IN.iter().copied().chain(own).collect::<Vec<_>>().join(", ");
            return Err(Error::new(format!(
                "there is no scheduler `{name}`: this job has {known}"
            )));
        };
        Driver::start(container, settings, scheduler).map(Context::new)
    }
}

/// Stops the driver also when the program panics, or has kept an RDD in a static.
struct Running(Context);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.driver().stop();
    }
}
