//! The bundled overlay for the GPT-5 family.

use prompt_host_sdk::{Context, Contribution, Plugin, Result, Section, export_plugin};

struct Gpt5;

impl Plugin for Gpt5 {
    fn contribute(_: &Context) -> Result<Contribution> {
        let execution_bias = include_str!("../text/execution_bias.md");
        let tool_call_style = include_str!("../text/tool_call_style.md");
        Ok(Contribution::new()
            .stable_prefix(include_str!("../text/output_contract.md"))
            .section(Section::ExecutionBias, execution_bias)
            .section(Section::ToolCallStyle, tool_call_style)
            .hint("verbosity", "low"))
    }
}

export_plugin!(Gpt5);
