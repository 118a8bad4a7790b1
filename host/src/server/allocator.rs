//! Has freed buffers go back to the system, so that the process's size follows the byte budget.

/// Once glibc has seen one large block freed, it keeps blocks of up to 32 MiB in each thread's heap.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
pub(super) fn return_large_blocks() {
    const LARGE_BLOCK_BYTES: i32 = 4 << 20;
    #[expect(unsafe_code, reason = "glibc's settings have no safe wrapper")]
    // SAFETY: these take no pointer, and glibc locks its heaps while it changes them.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn return_large_blocks() {}
