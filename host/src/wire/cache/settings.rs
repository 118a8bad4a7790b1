//! The fields of a body that bear on its cache, each in one spelling.

use serde_json::Value;

use super::place::{HISTORY, Place};
use crate::base::model_id::ModelId;
use crate::wire::api::{Reach, Setting};
use crate::wire::body::Body;
use crate::wire::models::default_of;

/// Longer than any model's id. Matching takes time by the square of the length.
const MAX_MODEL_BYTES: usize = 256;

/// Each one's name and value, and where a change of it takes effect. A default is null.
pub(super) fn of(body: &Body<'_>) -> Vec<(String, Value, Place)> {
    let model = body.model();
    let model = ModelId::new(if model.len() <= MAX_MODEL_BYTES { &model } else { "" });
    let read = |setting: &Setting| {
        let (name, mut value) = (setting.path.join("."), body.root().at(setting.path).to_value());
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, field| {
                let is_unset =
                    field.is_null() || key == "disable_parallel_tool_use" && field == false;
                !is_unset && !setting.ignored_keys.contains(&key.as_str())
            });
        }
        let (place, applies) = match setting.reach {
            Reach::Everything => (Place::Start, true),
            Reach::Tools => (Place::Tool(0), body.tools().next().is_some()),
            Reach::System => (Place::System(0), true),
            Reach::History => (HISTORY, true),
        };
        let counts = applies
            && !value.is_null()
            && !setting.defaults.contains(&value.to_string().as_str())
            && default_of(&model, &name) != Some(&value);
        (name, if counts { value } else { Value::Null }, place)
    };
    body.api().layout().prefix_settings.iter().map(read).collect()
}
