//! A linear support vector machine with squared hinge loss, trained by dual coordinate descent.
//!
//! Every operation here gives the same bits on every platform, which `f32::ln` does not promise.

use std::collections::HashMap;

use crate::narration::detector::classifier::{Record, WEIGHT_UNIT};
use crate::narration::detector::features::Features;

/// How many times each example is visited.
const ROUNDS: usize = 15;

/// How much small weights are preferred to fitting every example.
const REGULARISATION: f32 = 20.0;

/// A prime larger than the number of examples. Its multiples visit them all in a scattered order.
const STRIDE: u64 = 1_000_003;

pub fn train<'a>(examples: impl IntoIterator<Item = &'a (Features, bool)>) -> Vec<Record> {
    let mut columns = HashMap::new();
    let mut counts: Vec<[f32; 2]> = Vec::new();
    let mut rows: Vec<Vec<(usize, f32)>> = Vec::new();
    for (features, label) in examples {
        let row = features.0.iter().map(|&(id, strength)| {
            let column = *columns.entry(id).or_insert_with(|| {
                counts.push([1.0; 2]);
                counts.len() - 1
            });
            counts[column][usize::from(*label)] += 1.0;
            (column, if *label { strength } else { -strength })
        });
        rows.push(row.collect());
    }

    // A feature that leans to one label is scaled up, which makes its weight cheaper to raise.
    let scales: Vec<f32> =
        counts.iter().map(|[no, yes]| libm::logf(yes / no).abs().sqrt()).collect();
    for (column, value) in rows.iter_mut().flatten() {
        *value *= scales[*column];
    }
    let weights = fit(&rows, scales.len());
    let records = columns.iter().filter_map(|(&id, &at)| record(id, weights[at] * scales[at]));
    let mut records: Vec<Record> = records.collect();
    records.sort_unstable();
    records
}

/// `None` if the weight rounds to nothing.
fn record(id: u32, weight: f32) -> Option<Record> {
    let units = i16::try_from((weight / WEIGHT_UNIT).round() as i32).expect("the weight fits");
    let ([a, b, c, d], [high, low]) = (id.to_be_bytes(), units.to_be_bytes());
    (units != 0).then_some([a, b, c, d, high, low])
}

/// Small weights that bring the sum of each row near 1 or above.
fn fit(rows: &[Vec<(usize, f32)>], columns: usize) -> Vec<f32> {
    let squares: Vec<f32> =
        rows.iter().map(|row| row.iter().map(|(_, value)| value * value).sum()).collect();
    let mut weights = vec![0.0; columns];
    let mut duals = vec![0.0_f32; rows.len()];
    for turn in 0..(ROUNDS * rows.len()) as u64 {
        let at = (turn * STRIDE % rows.len() as u64) as usize;
        let margin: f32 = rows[at].iter().map(|&(column, value)| weights[column] * value).sum();
        let shortfall = 1.0 - margin - REGULARISATION * duals[at];
        let step = (shortfall / (squares[at] + REGULARISATION)).max(-duals[at]);
        if step != 0.0 {
            duals[at] += step;
            for &(column, value) in &rows[at] {
                weights[column] += step * value;
            }
        }
    }
    weights
}
