//! Timings, and the table's rows.

use std::fmt;
use std::hint::black_box;
use std::time::Instant;

/// In nanoseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn new(nanoseconds: Vec<f64>) -> Self {
        Self(nanoseconds)
    }

    /// Times `count` runs of `work`, after a fifth as many to warm up. Each gets a new number.
    pub fn of<T>(count: usize, mut work: impl FnMut(usize) -> T) -> Self {
        let timed = (0..count + count / 5).map(|number| {
            let started = Instant::now();
            drop(black_box(work(number)));
            started.elapsed().as_nanos() as f64
        });
        Self(timed.collect::<Vec<_>>().split_off(count / 5))
    }

    /// Takes turns between rivals, so that the machine's changes of speed reach all of them.
    pub fn in_rounds<const N: usize>(
        rounds: usize,
        count: usize,
        mut rivals: [&mut dyn FnMut(usize); N],
    ) -> [Self; N] {
        let mut all = std::array::from_fn(|_| Self::default());
        for round in 0..rounds {
            for (samples, rival) in all.iter_mut().zip(&mut rivals) {
                samples.0.extend(Self::of(count, |number| rival(round * 2 * count + number)).0);
            }
        }
        all
    }

    pub fn p50(&self) -> f64 {
        self.percentile(50)
    }

    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() * percent / 100]
    }

    pub fn less(&self, nanoseconds: f64) -> Self {
        Self(self.0.iter().map(|sample| sample - nanoseconds).collect())
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scale, unit) = if self.p50() < 1e6 { (1e3, "µs") } else { (1e6, "ms") };
        let digits = usize::from(self.p50() / scale < 100.0);
        write!(
            f,
            "{:.digits$} / {:.digits$} {unit}",
            self.p50() / scale,
            self.percentile(99) / scale
        )
    }
}

pub fn row(work: &str, ours: &dyn fmt::Display, peer: &dyn fmt::Display, ratio: f64) {
    let digits = usize::from(ratio < 10.0) + usize::from(ratio < 2.0);
    println!("| {work} | {ours} | {peer} | {ratio:.digits$}x |");
}
