//! `--append-only`, as a client that edits its system text and a provider see it.

mod operator;
mod placement;
mod proof;
mod properties;
mod reader;
mod rebases;
mod talk;
mod unseen;
