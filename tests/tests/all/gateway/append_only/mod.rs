//! `--append-only`, as a client that edits its system text and a provider see it.

mod layout;
mod operator;
mod placement;
mod rebases;
mod sessions;
mod talk;
