//! Task schedulers.
