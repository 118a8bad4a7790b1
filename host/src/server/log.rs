//! The log's way to standard error. A thread of its own writes it, so that a reader who stalls
//! costs lines and holds up no request.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;

use super::host_fault;
use crate::base::diagnostic::Result;

/// A few thousand lines.
const QUEUE_BYTES: usize = 512 << 10;
const FLUSH_TIME: Duration = Duration::from_secs(1);

/// Each write is one line, which is queued whole or dropped whole.
#[derive(Clone)]
pub(crate) struct LogQueue {
    lines: Sender<Vec<u8>>,
    tally: Arc<Tally>,
}

#[derive(Default)]
struct Tally {
    unwritten_bytes: AtomicUsize,
    dropped_lines: Counter,
}

impl LogQueue {
    pub fn start() -> Result<Self> {
        let ((lines, queued), tally) = (channel(), Arc::<Tally>::default());
        let of_writer = Arc::clone(&tally);
        let thread = std::thread::Builder::new().name("log".into());
        thread.spawn(move || write_out(&queued, &of_writer)).map_err(host_fault)?;
        Ok(Self { lines, tally })
    }

    pub fn dropped_lines(&self) -> Counter {
        self.tally.dropped_lines.clone()
    }

    /// Waits until every line is written, but not for a reader who has stalled.
    pub fn finish(&self) {
        let started = Instant::now();
        while self.tally.unwritten_bytes.load(Ordering::Acquire) > 0
            && started.elapsed() < FLUSH_TIME
        {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Write for LogQueue {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let Tally { unwritten_bytes, dropped_lines } = &*self.tally;
        let ahead = unwritten_bytes.fetch_add(line.len(), Ordering::Relaxed);
        if ahead >= QUEUE_BYTES || self.lines.send(line.to_vec()).is_err() {
            unwritten_bytes.fetch_sub(line.len(), Ordering::Relaxed);
            dropped_lines.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn write_out(queued: &Receiver<Vec<u8>>, Tally { unwritten_bytes, dropped_lines }: &Tally) {
    let mut reported = 0;
    for line in queued {
        if io::stderr().write_all(&line).is_err() {
            dropped_lines.inc();
        } else if unwritten_bytes.load(Ordering::Relaxed) < QUEUE_BYTES / 2 {
            // There is room again, so this line will not be dropped in its turn.
            let dropped = dropped_lines.get();
            if dropped > reported {
                tracing::warn!(lines = dropped - reported, "log lines were dropped");
                reported = dropped;
            }
        }
        unwritten_bytes.fetch_sub(line.len(), Ordering::Release);
    }
}
