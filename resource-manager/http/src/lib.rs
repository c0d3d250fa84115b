//! The HTTP server of the resource manager and of each node manager: its socket, HTTPS, its bounds,
//! the headers of every answer, and what is known of a request before its token is looked at.
//!
//! This crate serves Bobbin's own programs, and its API is not promised.

mod arrival;
mod flags;
mod limits;
mod seats;
mod server;

pub use arrival::{Arrival, bearer, is_token, unauthorized};
pub use flags::HttpFlags;
pub use limits::BODY_BYTES;
pub use server::HttpServer;
