//! A place in a request, as a provider's cache sees it.

use super::RequestPart;

/// Places sort in the order that a provider reads them.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Place {
    Start,
    Tool(usize),
    /// A byte of the system text.
    System(usize),
    /// A message, and one of its pieces.
    Message(usize, usize),
    End,
}

pub(crate) const HISTORY: Place = Place::Message(0, 0);

impl Place {
    pub fn part(self) -> RequestPart {
        match self {
            Self::Start => RequestPart::Model,
            Self::Tool(_) => RequestPart::Tool,
            Self::System(_) => RequestPart::System,
            Self::Message(..) | Self::End => RequestPart::Message,
        }
    }
}
