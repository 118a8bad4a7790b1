//! The main job: plugins are loaded, called and merged into one deterministic prompt.

mod bad_input;
mod bundled;
mod caller_prompt;
mod check;
mod clients;
mod code_cache;
mod embedding;
mod library;
mod loading;
mod merge;
mod properties;
