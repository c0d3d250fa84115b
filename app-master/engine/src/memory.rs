//! Counts the heap. Encoded size is no guide to it, and the page cache is not part of it.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, Ordering};

/// How far a thread's count may run ahead of the process's.
const SLACK: usize = 64 << 10;

static TOTAL: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static UNPUBLISHED: Cell<isize> = const { Cell::new(0) };
    static PUBLISHED: Cell<isize> = const { Cell::new(0) };
}

/// A global allocator that counts what another hands out. Spilling and eviction follow its count.
#[derive(Debug, Default)]
pub struct Counting<A>(A);

impl<A> Counting<A> {
    /// Counts what `inner` allocates.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }
}

/// Allocators round small sizes up.
#[inline]
fn rounded(size: usize) -> isize {
    ((size + 15) & !15) as isize
}

#[inline]
fn count(change: isize) {
    let unpublished = UNPUBLISHED.get().wrapping_add(change);
    UNPUBLISHED.set(unpublished);
    if unpublished.unsigned_abs() > SLACK {
        publish();
    }
}

/// Adds this thread's share to the process's count. A thread that ends should call it last.
#[cold]
pub(crate) fn publish() {
    let change = UNPUBLISHED.take();
    PUBLISHED.set(PUBLISHED.get().wrapping_add(change));
    TOTAL.fetch_add(change, Ordering::Relaxed);
}

// SAFETY: every call goes to the inner allocator with the caller's own arguments and returns its
// answer. Counting neither allocates nor unwinds: the thread-locals are constant and have no drop.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counting<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(rounded(layout.size()));
        // SAFETY: the caller keeps this method's contract, which is the inner one's.
        unsafe { self.0.alloc(layout) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(rounded(layout.size()));
        // SAFETY: as in `alloc`.
        unsafe { self.0.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        count(-rounded(layout.size()));
        // SAFETY: `ptr` came from this allocator, and so from the inner one, with this layout.
        unsafe { self.0.dealloc(ptr, layout) }
    }

    #[inline]
    unsafe fn realloc(&self, ptr: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count(rounded(size) - rounded(layout.size()));
        // SAFETY: as in `dealloc`, and the caller vouches for `size`.
        unsafe { self.0.realloc(ptr, layout, size) }
    }
}

/// The bytes that the process has allocated and not freed.
pub(crate) fn used() -> usize {
    (TOTAL.load(Ordering::Relaxed) + UNPUBLISHED.get()).max(0) as usize
}

/// Whether [`Counting`] is the global allocator.
pub(crate) fn is_counted() -> bool {
    let gauge = Gauge::start();
    let _probe = std::hint::black_box(Box::new(0u8));
    gauge.grown() > 0
}

/// Counts as this thread's some bytes that another allocated, or with a negative number as no
/// longer its own some that it has given away. The process's count is unchanged.
pub(crate) fn adopt(bytes: isize) {
    PUBLISHED.set(PUBLISHED.get().wrapping_add(bytes));
}

/// The memory of this machine.
pub(crate) fn of_machine() -> u64 {
    let info = rustix::system::sysinfo();
    info.totalram as u64 * u64::from(info.mem_unit)
}

/// Starts to bring a value into the processor's cache.
#[inline]
pub fn prefetch<T>(value: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has SSE, and a prefetch reads nothing, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(value.cast());
    }
    let _ = value;
}

/// Measures what the current thread allocates and does not free.
#[derive(Clone, Copy, Debug)]
pub struct Gauge(isize);

impl Gauge {
    /// Starts from nothing.
    #[inline]
    pub fn start() -> Self {
        Self(PUBLISHED.get().wrapping_add(UNPUBLISHED.get()))
    }

    /// The bytes allocated since the start, less those freed.
    #[inline]
    pub fn grown(self) -> isize {
        Self::start().0.wrapping_sub(self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[global_allocator]
    static ALLOCATOR: Counting<bobbin_decoders::Watched> = Counting::new(bobbin_decoders::Watched);

    #[test]
    fn a_gauge_follows_growing_and_freeing() {
        assert!(is_counted());
        let gauge = Gauge::start();
        let mut bytes = vec![0u8; 1 << 20];
        assert_eq!(gauge.grown(), 1 << 20);
        bytes.reserve_exact(1 << 20);
        assert_eq!(gauge.grown(), 2 << 20);
        drop(bytes);
        assert_eq!(gauge.grown(), 0);
    }
}
