//! The allocator that the `arena` feature installs.
//!
//! Rust's own grows the memory on its first use. The host then changes page permissions twice a
//! call, under a lock that all its threads share. A usual call fits in this arena instead.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const BYTES: usize = 16 << 10;
const ALIGN: usize = 16;

/// Hands out its bytes once each, and then leaves the work to [`System`].
#[repr(C, align(16))]
struct Arena {
    bytes: UnsafeCell<[u8; BYTES]>,
    used: AtomicUsize,
}

#[cfg_attr(target_arch = "wasm32", global_allocator)]
static ARENA: Arena = Arena { bytes: UnsafeCell::new([0; BYTES]), used: AtomicUsize::new(0) };

// SAFETY: `used` moves atomically, so no two callers get the same bytes.
unsafe impl Sync for Arena {}

// SAFETY: each block lies within `bytes`, starts at a multiple of ALIGN and is given out once. All
// other blocks are System's, and only those go back to it.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let claim = |used: usize| {
            let end = used + layout.size().next_multiple_of(ALIGN);
            (end <= BYTES && layout.align() <= ALIGN).then_some(end)
        };
        match self.used.fetch_update(Relaxed, Relaxed, claim) {
            Ok(start) => self.bytes.get().cast::<u8>().wrapping_add(start),
            // SAFETY: the caller's promises about `layout` are the ones that System needs.
            Err(_) => unsafe { System.alloc(layout) },
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if block.addr().wrapping_sub(self.bytes.get().addr()) >= BYTES {
            // SAFETY: a block outside the arena came from System, with this layout.
            unsafe { System.dealloc(block, layout) }
        }
    }
}

#[test]
fn blocks_never_overlap_within_the_arena_or_past_it() {
    let layout = Layout::from_size_align(1000, 8).unwrap();
    // SAFETY: each block is used within its layout, and freed once.
    unsafe {
        let blocks: Vec<*mut u8> = (0..40).map(|_| ARENA.alloc(layout)).collect();
        blocks.iter().zip(0..).for_each(|(block, mark)| block.write_bytes(mark, layout.size()));
        for (block, mark) in blocks.into_iter().zip(0..) {
            assert_eq!(std::slice::from_raw_parts(block, layout.size()), [mark; 1000]);
            ARENA.dealloc(block, layout);
        }
    }
    assert_eq!(ARENA.used.load(Relaxed), 16 * 1008);
}
