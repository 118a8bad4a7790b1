//! The core prompt, and the workspace files and skills that go into it.

mod budgets;
mod context;
mod files;
mod hidden_text;
mod openclaw;
mod sections;
mod skills;

use prompt_host_tests::Scratch;
use serde_json::Value;

/// The render of `ws/` for a model that no plugin is for.
fn render(dir: &Scratch, flags: &str) -> Value {
    dir.render(&format!("--model plain --workspace ws {flags}"))
}

fn render_request(dir: &Scratch, request: &Value) -> Value {
    render(dir.write("request.json", request.to_string()), "--request request.json")
}
