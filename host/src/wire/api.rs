//! The model APIs, and how each one spells the things that they share.

use super::json::Node;
use crate::base::keyword::keywords;

/// Marks a cache breakpoint for Anthropic, and for routers that lead there.
pub(crate) const CACHE_CONTROL: &str = "cache_control";
/// Marks one for OpenAI.
pub(crate) const CACHE_BREAKPOINT: &str = "prompt_cache_breakpoint";
pub(crate) const CACHE_KEY: &str = "prompt_cache_key";

keywords! {
    /// An API that takes a system prompt and a conversation.
    pub(crate) enum Api {
        Anthropic = "anthropic",
        Responses = "openai-responses",
        Chat = "openai-chat",
    }
}

impl Api {
    pub(crate) fn conversation_key(self) -> &'static str {
        if self == Self::Responses { "input" } else { "messages" }
    }

    /// The field that holds system text outside the conversation.
    pub(crate) fn system_key(self) -> Option<&'static str> {
        match self {
            Self::Anthropic => Some("system"),
            Self::Responses => Some("instructions"),
            Self::Chat => None,
        }
    }

    pub(crate) fn text_part(self, text: Node<'_>) -> Node<'_> {
        let kind = if self == Self::Responses { "input_text" } else { "text" };
        Node::object([("type", Node::string(kind)), ("text", text)])
    }
}

pub(crate) fn message<'a>(role: &str, content: Node<'a>) -> Node<'a> {
    Node::object([("role", Node::string(role)), ("content", content)])
}

pub(crate) fn has_role(message: &Node<'_>, roles: &[&str]) -> bool {
    message.text_at(&["role"]).is_some_and(|role| roles.contains(&role.as_str()))
}

pub(crate) fn is_system(message: &Node<'_>) -> bool {
    has_role(message, &["system", "developer"])
}

/// Its text parts, a line each. `None` if it has none, as when it only carries tool results.
pub(crate) fn text_of(message: &Node<'_>) -> Option<String> {
    let content = message.get(&["content"])?;
    content.text().or_else(|| {
        let texts: Vec<String> =
            content.items().iter().filter_map(|part| part.text_at(&["text"])).collect();
        (!texts.is_empty()).then(|| texts.join("\n"))
    })
}

pub(crate) fn has_breakpoint(node: &Node<'_>) -> bool {
    [CACHE_CONTROL, CACHE_BREAKPOINT].iter().any(|mark| node.get(&[mark]).is_some())
}

/// `None` for a provider's own tool that has only a type.
pub(crate) fn tool_name(api: Api, tool: &Node<'_>) -> Option<String> {
    let nested = |kind: &str| (api == Api::Chat).then(|| tool.text_at(&[kind, "name"])).flatten();
    nested("function").or_else(|| nested("custom")).or_else(|| tool.text_at(&["name"]))
}
