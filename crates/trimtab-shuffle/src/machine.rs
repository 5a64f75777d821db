//! Hints to the processor and the kernel. None of them changes a result.
#![allow(unsafe_code)]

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

/// Asks for huge pages, which spare most page faults and TLB misses in a large buffer.
pub fn prefer_huge_pages<T>(items: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = items.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let length = size_of_val(items).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if length > 0 {
        #[cfg(target_os = "linux")]
        // SAFETY: the range lies within `items`, and this advice leaves its contents as they are.
        let _ = unsafe {
            rustix::mm::madvise(
                start.add(skipped).cast(),
                length,
                rustix::mm::Advice::LinuxHugepage,
            )
        };
    }
}

#[test]
fn hints_leave_memory_as_it_is() {
    for length in [0, 1, 5 << 20] {
        let mut bytes = vec![7u8; length];
        prefer_huge_pages(&mut bytes);
        prefetch(&bytes, usize::MAX / 2);
        assert!(bytes.iter().all(|&byte| byte == 7));
    }
}
