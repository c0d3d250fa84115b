//! Has glibc give freed memory back. Left alone, it keeps for good what the busiest moment took.
//! Other C libraries give it back unasked.

/// Call it before any thread is started.
pub(crate) fn keep_small() {
    #[cfg(target_env = "gnu")]
    for (option, value) in [
        (libc::M_ARENA_MAX, crate::limits::HEAP_ARENAS),
        (libc::M_MMAP_THRESHOLD, crate::limits::HEAP_SLACK_BYTES),
        (libc::M_TRIM_THRESHOLD, crate::limits::HEAP_SLACK_BYTES),
    ] {
        // SAFETY: it takes two numbers, and changes only where later blocks are put.
        unsafe { libc::mallopt(option, value) };
    }
}

/// Gives back the free pages that lie between blocks in use.
pub(crate) fn trim() {
    // SAFETY: it takes the allocator's own locks, and touches no block that is in use.
    #[cfg(target_env = "gnu")]
    let _ = unsafe { libc::malloc_trim(0) };
}
