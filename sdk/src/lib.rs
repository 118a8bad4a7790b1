//! Write a prompt-host plugin: implement [`Plugin`], then name your type in [`export_plugin!`].
//!
//! ```
//! use prompt_host_sdk::{Context, Contribution, Plugin, Result, Section, export_plugin};
//!
//! struct Acme;
//!
//! impl Plugin for Acme {
//!     fn contribute(context: &Context) -> Result<Contribution> {
//!         let tone = context.setting("tone").unwrap_or("plain");
//!         Ok(Contribution::new()
//!             .stable_prefix(format!("Write in a {tone} tone."))
//!             .section(Section::ExecutionBias, "Start the work in this turn."))
//!     }
//! }
//!
//! export_plugin!(Acme);
//!
//! // A plugin is a plain function, so `cargo test` can call it.
//! let formal = Context::new("acme-1").with_setting("tone", "formal");
//! let text = Acme::contribute(&formal).unwrap().stable_prefix.unwrap();
//! assert_eq!(text, "Write in a formal tone.");
//! ```
#![deny(missing_docs)]

#[cfg(any(test, all(feature = "arena", target_arch = "wasm32")))]
mod arena;
#[doc(hidden)]
pub mod glue;
mod input;
mod output;

pub use input::{Context, Mode, Turn};
pub use output::{Contribution, Effort, Section, TurnContribution, Verbosity};

/// Any error will do: the host shows its message to the operator.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// A pure function from the facts of a run to a share of its prompt.
///
/// Each call runs in a fresh instance, with no clock, entropy, files or network.
pub trait Plugin {
    /// The text that is the same on every turn.
    fn contribute(context: &Context) -> Result<Contribution>;

    /// Text for one turn, which lands below the cache boundary.
    /// If you implement this, write `export_plugin!(YourType, turn)`.
    fn contribute_turn(context: &Context, turn: &Turn) -> Result<TurnContribution> {
        let _ = (context, turn);
        Err(Box::new(glue::NoTurnMethod))
    }
}

/// Writes a note for the plugin's author. `host validate` shows it; the prompt never does.
pub fn log(message: &str) {
    if cfg!(target_arch = "wasm32") {
        glue::write_log(message);
    } else {
        eprintln!("{message}");
    }
}

/// Exports a [`Plugin`]: `export_plugin!(Acme)`, or `export_plugin!(Acme, turn)` if it implements
/// [`Plugin::contribute_turn`]. The second form costs one sandbox call on every turn.
#[macro_export]
macro_rules! export_plugin {
    ($plugin:ty) => {
        $crate::export_plugin!(@export $plugin, false, stable::export_stable);
    };
    ($plugin:ty, turn) => {
        $crate::export_plugin!(@export $plugin, true, stable::export_stable, turn::export_turn);
    };
    (@export $plugin:ty, $turn_aware:literal, $($world:ident::$export:ident),+) => {
        const _: () = {
            type PromptHostExport = $crate::glue::Exported<$plugin, $turn_aware>;
            $(
                // Native linkers reject the export names, and native tests do not need them.
                #[cfg(target_arch = "wasm32")]
                const _: () = {
                    $crate::glue::$world::$export!(PromptHostExport with_types_in $crate::glue::$world);
                };
            )+
            PromptHostExport::IS_PLUGIN
        };
    };
}
