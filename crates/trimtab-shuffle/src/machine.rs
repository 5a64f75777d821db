//! Hints to the processor and the kernel, and the freeing of pages. None of them changes a result.
#![allow(unsafe_code)]

use rustix::mm::{Advice, madvise};

/// Starts to load the cache line at `index`, which may be out of bounds.
#[inline(always)]
pub fn prefetch<T>(items: &[T], index: usize) {
    let _address = items.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults or reads observably, whatever the address, and every x86-64
    // processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}

/// A buffer gets ordinary pages up to this size, and huge pages beyond.
///
/// Huge pages spare most faults and TLB misses. But a virtual machine hands its free huge pages back
/// to its host, and then they cost five times as much as ordinary pages, of which it keeps a stock.
pub const ORDINARY_PAGES: usize = 128 << 20;

const HUGE_PAGE: usize = 2 << 20;
const FILLED_AT_ONCE: usize = 512 << 10;

/// Readies memory that is about to be filled, so that it does not fault page by page.
pub fn prepare<T>(items: &mut [T]) {
    match size_of_val(items) {
        ..HUGE_PAGE => {}
        // In steps, since no other thread can map memory during one.
        HUGE_PAGE..=ORDINARY_PAGES => items
            .chunks_mut(FILLED_AT_ONCE.div_ceil(size_of::<T>()))
            .for_each(|step| advise(step, Advice::LinuxPopulateWrite)),
        _ => prefer_huge_pages(items),
    }
}

/// Asks for huge pages, as they are touched.
pub fn prefer_huge_pages<T>(items: &mut [T]) {
    advise(items, Advice::LinuxHugepage);
}

/// Less memory than this is not worth a thread to free it.
const RELEASED_PER_THREAD: usize = 16 << 20;

/// Hands pages back on several threads, which unmapping cannot do. They may read as zeros after.
pub fn release(bytes: &mut [u8]) {
    if bytes.len() < 2 * RELEASED_PER_THREAD {
        return;
    }
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let share = bytes.len().div_ceil(threads).max(RELEASED_PER_THREAD);
    std::thread::scope(|scope| {
        for share in bytes.chunks_mut(share) {
            // Without a thread, the pages go when they are unmapped.
            let release = || advise(share, Advice::LinuxDontNeed);
            let _ = std::thread::Builder::new().spawn_scoped(scope, release);
        }
    });
}

fn advise<T>(items: &mut [T], advice: Advice) {
    let (start, page) = (items.as_mut_ptr().cast::<u8>(), rustix::param::page_size());
    let skipped = start.align_offset(page);
    let length = size_of_val(items).saturating_sub(skipped) / page * page;
    if length > 0 {
        // SAFETY: the range lies within `items`, which nobody else can see. The only advice that
        // changes its contents is given for bytes, which may have any value.
        let _ = unsafe { madvise(start.add(skipped).cast(), length, advice) };
    }
}

#[test]
fn hints_leave_memory_as_it_is() {
    for length in [0, 1, 5 << 20] {
        let mut bytes = vec![7u8; length];
        prepare(&mut bytes);
        prefer_huge_pages(&mut bytes);
        prefetch(&bytes, usize::MAX / 2);
        assert!(bytes.iter().all(|&byte| byte == 7));
    }
}

#[test]
fn releasing_spares_the_bytes_on_either_side() {
    let mut bytes = vec![7u8; 3 * RELEASED_PER_THREAD];
    let released = 100..bytes.len() - 100;
    release(&mut bytes[released.clone()]);
    assert_eq!([&bytes[..released.start], &bytes[released.end..]], [[7; 100]; 2]);
    assert_eq!(bytes[1 << 20], 0);
}
