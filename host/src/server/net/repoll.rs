//! hyper wakes a connection's own task to hand it each piece of a body. Tokio takes that for a
//! yield, and wakes another thread to steal the task, which costs more than most requests' overlay.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::task::AtomicWaker;

/// After so many polls in a row, other tasks have their turn.
const MAX_POLLS: usize = 8;

const IDLE: u8 = 0;
const POLLING: u8 = 1;
const WOKEN: u8 = 2;

#[derive(Default)]
struct Signal {
    state: AtomicU8,
    task: AtomicWaker,
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == IDLE {
            self.task.wake();
        }
    }
}

/// Runs `work`, and polls it again at once if it was woken during a poll.
pub(super) async fn repolled<T>(work: impl Future<Output = T>) -> T {
    let (signal, mut work) = (Arc::new(Signal::default()), pin!(work));
    let waker = Waker::from(Arc::clone(&signal));
    poll_fn(|context| {
        signal.task.register(context.waker());
        for _ in 0..MAX_POLLS {
            signal.state.swap(POLLING, Ordering::AcqRel);
            let polled = work.as_mut().poll(&mut Context::from_waker(&waker));
            if polled.is_ready() || signal.state.swap(IDLE, Ordering::AcqRel) == POLLING {
                return polled;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_task_is_woken_only_past_the_bound_or_between_polls() {
        for (own_wakes, is_woken) in [(MAX_POLLS - 1, false), (MAX_POLLS, true)] {
            let (task, kept, mut polls) = (Arc::new(Signal::default()), AtomicWaker::new(), 0);
            let work = poll_fn(|context| {
                polls += 1;
                kept.register(context.waker());
                if polls <= own_wakes {
                    kept.wake();
                }
                Poll::<()>::Pending
            });
            let (mut work, waker) = (Box::pin(repolled(work)), Waker::from(Arc::clone(&task)));
            assert!(work.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            assert_eq!(task.state.load(Ordering::Acquire) == WOKEN, is_woken);
            kept.wake();
            assert_eq!(task.state.load(Ordering::Acquire), WOKEN);
        }
    }
}
