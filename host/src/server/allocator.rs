//! Has freed buffers go back to the system, so that the process's size follows the byte budget.

use std::time::Duration;

use crate::gateway::Budget;

const TRIM_INTERVAL: Duration = Duration::from_secs(2);

/// Once glibc has seen one large block freed, it keeps blocks of up to 32 MiB in each of many heaps.
pub(super) fn configure() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const LARGE_BLOCK_BYTES: i32 = 4 << 20;
        let cores = std::thread::available_parallelism().map_or(1, std::num::NonZero::get);
        #[expect(unsafe_code, reason = "glibc's settings have no safe wrapper")]
        // SAFETY: these take no pointer, and glibc locks its heaps while it changes them.
        unsafe {
            libc::mallopt(libc::M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES);
            libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES);
            libc::mallopt(libc::M_ARENA_MAX, cores.clamp(2, 16) as i32);
        }
    }
}

/// By itself, glibc gives back only the end of a heap, which one small block in use can hold in place.
pub(super) async fn trim_while_busy(budget: Budget) {
    let mut trims_due = 0_u8;
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        // A connection frees its own buffers a little after its last request.
        trims_due = if budget.take_freed() > 0 { 2 } else { trims_due.saturating_sub(1) };
        if trims_due > 0 {
            tokio::task::spawn_blocking(trim).await.ok();
        }
    }
}

fn trim() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "glibc's settings have no safe wrapper")]
    // SAFETY: it takes no pointer, and locks each heap while it works on it.
    unsafe {
        libc::malloc_trim(0);
    }
}
