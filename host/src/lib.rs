//! Runs provider prompt overlays in a WebAssembly sandbox, and merges what they return into an
//! agent's system prompt. The same request, files and plugins always give the same bytes.
//!
//! ```no_run
//! # fn main() -> prompt_host::Result<()> {
//! let host = prompt_host::Host::builder().plugin_dir("plugins").workspace("workspace").build()?;
//! let prompt = host.render(&prompt_host::Request::new("gpt-5.4").provider("openai"))?;
//! println!("{}\n\n{}", prompt.stable(), prompt.dynamic());
//! # Ok(())
//! # }
//! ```
#![deny(unsafe_code)]
// Only the gateway rewrites and compares live bodies. The default build still finds dead code.
#![cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]

mod answer;
mod check;
mod config;
mod context;
mod core_prompt;
mod diagnostic;
mod digest;
mod files;
#[cfg(all(any(test, fuzzing), feature = "server"))]
pub mod fuzz;
mod host;
mod keyword;
mod memo;
mod merge;
mod parse;
mod plugin;
mod prompt;
mod provider;
mod render;
mod request;
mod sandbox;
#[cfg(feature = "server")]
mod server;
mod server_config;
mod suggest;
mod text;
mod tokens;
mod trust;
mod vendor;
mod workspace;

pub use diagnostic::{Code, Diagnostic, Error, Result, Severity};
pub use host::{Host, HostBuilder};
pub use prompt::{PluginReport, Prompt, Section, Status, Zone};
pub use provider::{Format, Output, Placement};
pub use request::{
    Brief, Facts, Mode, Personality, Phase, Reactions, Reasoning, Request, SandboxAccess,
    TimeFormat, Tool,
};

/// What the `host` binary and this repository's tests are made of. It changes without notice.
#[doc(hidden)]
pub mod internal {
    pub use crate::answer::to_json;
    pub use crate::config::Limits;
    pub use crate::diagnostic::code_reference;
    pub use crate::files::{read_bytes, read_text, write_atomically};
    pub use crate::sandbox::CompileWatcher;
    #[cfg(feature = "server")]
    pub use crate::server::*;
    pub use crate::{
        check::*, context::*, host::*, plugin::*, provider::*, text::*, trust::*, vendor::*,
        workspace::*,
    };
}
