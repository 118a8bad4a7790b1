//! A linear classifier that reads its weights where they lie, so loading it costs nothing.

use super::features::Features;

/// A stored weight is a whole number of these.
pub(crate) const WEIGHT_UNIT: f32 = 1.0 / 4096.0;

/// A feature's id as a `u32`, then its weight as an `i16`. Both are big-endian.
pub(crate) type Record = [u8; 6];

/// Records in the order of their ids. A feature that has none weighs nothing.
pub(crate) struct Classifier<'a>(pub &'a [Record]);

impl Classifier<'_> {
    /// Above zero where the features are more like those of the examples that ask for a retry.
    pub fn score(&self, features: &Features) -> f32 {
        features.0.iter().map(|&(id, strength)| self.weight(id) * strength).sum()
    }

    fn weight(&self, id: u32) -> f32 {
        let found = self.0.binary_search_by_key(&id.to_be_bytes(), |&[id @ .., _, _]| id);
        found.map_or(0.0, |at| {
            let [.., high, low] = self.0[at];
            f32::from(i16::from_be_bytes([high, low])) * WEIGHT_UNIT
        })
    }
}
