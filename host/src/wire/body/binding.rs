//! Anthropic's thinking blocks, which some models take back only behind the prefix that they had.

use serde_json::json;

use super::Body;
use crate::wire::api::{Api, is_thinking};
use crate::wire::document::Splices;
use crate::wire::models::ModelFacts;

/// The header that lets a request choose, and the value to add to it.
pub(crate) const BINDING_BETA: (&str, &str) =
    ("anthropic-beta", "thinking-binding-controls-2026-08-01");
const BINDING: &str = "block_binding";
const ON_MISMATCH: &str = "prefix_mismatch_behavior";
const DROP: &str = "drop_block";

impl<'d> Body<'d> {
    /// Has the provider drop such a block, and not refuse the request. Gives whether it asked that,
    /// and so needs [`BINDING_BETA`].
    pub fn drop_unbound_thinking(&self, splices: &mut Splices<'d>, facts: &ModelFacts) -> bool {
        let thinking = self.root.get("thinking");
        let binding = thinking.get(BINDING);
        let is_settled = thinking.get("type").is("disabled") || binding.get(ON_MISMATCH).is_set();
        let mut blocks = self.history().flat_map(|message| message.get("content").items());
        if self.api != Api::Anthropic
            || !facts.binds_thinking()
            || is_settled
            || !blocks.any(is_thinking)
        {
            return false;
        }
        if binding.is_object() {
            splices.set(binding, ON_MISMATCH, DROP);
        } else if thinking.is_object() {
            splices.set(thinking, BINDING, json!({ON_MISMATCH: DROP}));
        } else {
            // These models think adaptively when the field is left out.
            let field = json!({"type": "adaptive", BINDING: {ON_MISMATCH: DROP}});
            splices.set(self.root, "thinking", field);
        }
        true
    }
}
