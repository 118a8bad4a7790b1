//! Counts requests to stop, so that a run can end its agents and clean up before it exits.

use std::ffi::c_int;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::Signal;

const SIG_IGN: usize = 1;

static RECEIVED: AtomicUsize = AtomicUsize::new(0);

pub(super) fn received() -> usize {
    RECEIVED.load(Ordering::Relaxed)
}

/// From now on Ctrl-C, `SIGTERM` and `SIGHUP` are only counted.
#[expect(unsafe_code, reason = "std has no signal handlers")]
pub(super) fn catch() {
    unsafe extern "C" {
        fn signal(number: c_int, handler: usize) -> usize;
    }
    extern "C" fn count(_: c_int) {
        RECEIVED.fetch_add(1, Ordering::Relaxed);
    }
    let handler = count as extern "C" fn(c_int) as usize;
    // SAFETY: this is POSIX's `signal`, and the handler only adds to an atomic.
    unsafe {
        signal(Signal::INT.as_raw(), handler);
        signal(Signal::TERM.as_raw(), handler);
        // `nohup` must keep working.
        if signal(Signal::HUP.as_raw(), SIG_IGN) != SIG_IGN {
            signal(Signal::HUP.as_raw(), handler);
        }
    }
}
