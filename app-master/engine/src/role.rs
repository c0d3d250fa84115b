//! What a process that runs a job's binary is there to do.

use bobbin_protocol::ContainerContext;

use crate::driver::MASTER_VARIABLE;
use crate::{Error, executor};

/// What is left for this process to do.
pub enum Role {
    /// It is to be the driver: of this container's application, or else in local mode.
    Driver(Option<Box<ContainerContext>>),
    /// It was an executor, and its driver has ended.
    Served,
}

/// Finds out what this process is. If it is an executor, this serves tasks until the end.
pub fn take_role() -> Result<Role, Error> {
    match ContainerContext::from_env().map_err(Error::new)? {
        Some(own) if !own.id.is_master() => {
            let master = std::env::var(MASTER_VARIABLE).ok().and_then(|text| text.parse().ok());
            let master = master.ok_or_else(|| {
                Error::new("a job can't be started inside another application's container")
            })?;
            executor::serve(&own, master).map(|()| Role::Served)
        }
        own => Ok(Role::Driver(own.map(Box::new))),
    }
}
