//! The gateway's narration detector: its verdicts, and the training of its weights.
//!
//! The examples are model-written and model-labelled. To correct a mistake, add some like it to
//! `fixtures/narration/examples.jsonl`, and write the weights again:
//!
//! ```sh
//! UPDATE_WEIGHTS=1 cargo test --workspace --test all shipped_weights
//! ```
//!
//! Never tune on `held-out.jsonl`, or its scores mean nothing.

mod corpus;
#[path = "../../../../host/src/gateway/narration/mod.rs"]
#[expect(dead_code, reason = "only the gateway compiles the cues ahead of time")]
mod detector;
mod trainer;
mod training;
mod verdicts;
