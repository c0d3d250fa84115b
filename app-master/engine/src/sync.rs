//! Locks.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Takes a lock. Tasks fail by unwinding, which poisons a lock but leaves nothing half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
