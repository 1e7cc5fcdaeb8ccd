//! An allocator for an instance that lives for one call.
//!
//! The standard one starts by growing memory, which costs the host two system calls for every
//! evaluation. Here a usual evaluation fits in the memory that the instance starts with.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const SIZE: usize = 64 << 10;

struct Arena {
    space: UnsafeCell<[u8; SIZE]>,
    used: AtomicUsize,
}

#[global_allocator]
static ARENA: Arena = Arena { space: UnsafeCell::new([0; SIZE]), used: AtomicUsize::new(0) };

// SAFETY: this target has a single thread.
unsafe impl Sync for Arena {}

// SAFETY: each part of `space` is handed out once, aligned and in bounds. All else is `System`'s.
unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let base = self.space.get().cast::<u8>();
        let first_free = base.addr() + self.used.load(Relaxed);
        let start = first_free.next_multiple_of(layout.align()) - base.addr();
        if start.saturating_add(layout.size()) > SIZE {
            // SAFETY: our caller's promises about the layout are passed on.
            return unsafe { System.alloc(layout) };
        }
        self.used.store(start + layout.size(), Relaxed);
        base.wrapping_add(start)
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // For a pointer below `space`, the subtraction wraps to a large number.
        let offset = pointer.addr().wrapping_sub(self.space.get().addr());
        if offset >= SIZE {
            // SAFETY: it is outside `space`, so `System` allocated it.
            unsafe { System.dealloc(pointer, layout) }
        }
    }
}
