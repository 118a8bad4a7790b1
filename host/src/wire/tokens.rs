//! Counts tokens. The tokenizer takes a while to load, so a render never calls this.

use crate::base::model_id::ModelId;

/// The tokenizer behind every count.
pub(crate) const TOKENIZER: &str = "o200k_base";

/// The tokenizer is slow on one huge word, and fails on a huge run of blanks.
const MAX_RUN_BYTES: usize = 2048;

pub(crate) fn count_tokens(text: &str) -> usize {
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let (mut total, mut start, mut run_start, mut in_blank) = (0, 0, 0, false);
    for (offset, c) in text.char_indices() {
        if c.is_whitespace() != in_blank {
            (run_start, in_blank) = (offset, !in_blank);
        } else if offset - run_start >= MAX_RUN_BYTES {
            total += tokenizer.encode_ordinary(&text[start..offset]).len();
            (start, run_start) = (offset, offset);
        }
    }
    total + tokenizer.encode_ordinary(&text[start..]).len()
}

/// Whether counts are those of this model's own tokenizer, and not an approximation.
pub(crate) fn is_exact_for(model: &ModelId) -> bool {
    use tiktoken_rs::tokenizer::{Tokenizer, get_tokenizer};
    model.names().any(|part| {
        matches!(get_tokenizer(part), Some(Tokenizer::O200kBase | Tokenizer::O200kHarmony))
    })
}
