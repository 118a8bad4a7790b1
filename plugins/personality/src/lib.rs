//! The bundled interaction style.

use prompt_host_sdk::{Context, Contribution, Plugin, Result, Section, export_plugin};

struct Personality;

impl Plugin for Personality {
    fn contribute(_: &Context) -> Result<Contribution> {
        let style = include_str!("../text/interaction_style.md");
        Ok(Contribution::new().section(Section::InteractionStyle, style))
    }
}

export_plugin!(Personality);
