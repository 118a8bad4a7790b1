//! The reasoning efforts, which both a request's hints and a plan's stages name.

use super::keyword::keywords;

keywords! {
    /// How hard a model reasons, from least to most.
    pub(crate) enum Effort {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        Xhigh = "xhigh",
        Max = "max",
    }
}
