//! The global allocator: mimalloc for small blocks, and the system's for large ones.
//!
//! `diff` and `check` make millions of small allocations on every core, which takes a third longer
//! with glibc. But glibc grows a large block by remapping it, where mimalloc copies it and needs room
//! for both.
#![expect(unsafe_code, reason = "an allocator has no safe interface")]

use std::{
    alloc::{GlobalAlloc, Layout, System},
    ptr,
    sync::Once,
};

use mimalloc::{MiMalloc, sys};

const MIN_LARGE_SIZE: usize = 256 << 10;
/// The address space that mimalloc reserves at a time. Its default of 1 GiB counts against `ulimit -v`.
const RESERVED_KIB: i32 = 64 << 10;

#[global_allocator]
static ALLOCATOR: BySize = BySize;

struct BySize;

fn is_large(size: usize) -> bool {
    size >= MIN_LARGE_SIZE
}

/// This has to come before mimalloc's first block, which is allocated before `main`.
fn configured() -> MiMalloc {
    static CONFIGURED: Once = Once::new();
    CONFIGURED.call_once(|| {
        // Zeroing huge pages would take a quarter of a short run. The crate's `no_thp` feature
        // would also turn them off for QEMU and for traced commands.
        mimalloc::option_set_enabled(sys::mi_option_allow_thp, false);
        mimalloc::option_set(sys::mi_option_arena_reserve, RESERVED_KIB.into());
    });
    MiMalloc
}

// SAFETY: the size of a block alone decides its allocator, and the caller passes that size back.
unsafe impl GlobalAlloc for BySize {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on, here and below.
        unsafe {
            match is_large(layout.size()) {
                true => System.alloc(layout),
                false => configured().alloc(layout),
            }
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe {
            match is_large(layout.size()) {
                true => System.alloc_zeroed(layout),
                false => configured().alloc_zeroed(layout),
            }
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe {
            match is_large(layout.size()) {
                true => System.dealloc(block, layout),
                false => MiMalloc.dealloc(block, layout),
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, new_size: usize) -> *mut u8 {
        // SAFETY: as above. The caller also promises that `new_size` makes a valid layout, and the
        // copy is within both blocks.
        unsafe {
            match (is_large(layout.size()), is_large(new_size)) {
                (true, true) => System.realloc(block, layout, new_size),
                (false, false) => MiMalloc.realloc(block, layout, new_size),
                _ => {
                    let moved =
                        self.alloc(Layout::from_size_align_unchecked(new_size, layout.align()));
                    if !moved.is_null() {
                        ptr::copy_nonoverlapping(block, moved, layout.size().min(new_size));
                        self.dealloc(block, layout);
                    }
                    moved
                }
            }
        }
    }
}
