//! The page of `host serve`, and the preview behind it.

mod browser;
mod document;
mod preview;
mod traffic;
