//! Several messages as one, with all that each of them holds.

use std::borrow::Cow;

use indexmap::IndexMap;

use super::view::is_message;
use super::{Api, Content, Message, Part, PartKind, Role};
use crate::base::text::PARAGRAPH;
use crate::wire::document::{Fragment, Json, Splices};

/// Their strings are labels, so the last one counts. Any other string is text, such as reasoning.
const LABELS: [&str; 5] = ["type", "id", "status", "phase", "name"];

impl<'d> Message<'d> {
    /// The two roles that every server with such messages knows.
    pub const SYSTEM: &'static str = "system";
    pub const USER: &'static str = "user";

    /// Responses has other items beside its messages.
    pub fn can_be_joined(self) -> bool {
        self.json.is_object() && is_message(self.json)
    }

    pub fn is_developers(self) -> bool {
        self.role() == Role::System && self.json.get("role").is("developer")
    }

    pub fn set_role(self, role: &'static str, splices: &mut Splices<'d>) {
        splices.replace(self.json.get("role"), role);
    }

    /// A message has room for only one call of Chat Completions' older kind.
    pub fn can_be_continued(self) -> bool {
        self.can_be_joined() && !self.json.get("function_call").is_object()
    }

    /// The name of the user or the tool that it is from.
    pub fn speaker(self) -> Json<'d> {
        self.json.get("name")
    }

    /// Whether neither names its speaker, or both name the same.
    pub fn has_speaker_of(self, other: Message<'_>) -> bool {
        self.speaker().text() == other.speaker().text()
    }
}

impl<'d> Content<'d> {
    /// Content that is neither a string nor a list, which a lenient server reads as one part.
    pub fn stray(self) -> Option<Json<'d>> {
        self.json.if_set().filter(|it| !it.is_text() && !self.is_list())
    }
}

impl Api {
    /// One message in `role`, with `content`, and with the other fields of all of `messages`.
    pub(crate) fn joined_message<'d>(
        self,
        role: &str,
        content: Fragment<'d>,
        messages: &[Message<'d>],
    ) -> Fragment<'d> {
        let mut all: IndexMap<Cow<'d, str>, Vec<Json<'d>>> = IndexMap::new();
        for (key, value) in messages.iter().flat_map(|message| message.json.fields()) {
            all.entry(key.text().unwrap_or_default()).or_default().extend(value.if_set());
        }
        let joined = all.into_iter().filter_map(|(key, values)| {
            let value = match values[..] {
                [_, _, ..] if values.iter().all(|it| it.is_array()) => Fragment::Array(
                    values.iter().flat_map(|it| it.items()).map(Into::into).collect(),
                ),
                [_, _, ..] if values.iter().all(|it| it.is_text()) && !LABELS.contains(&&*key) => {
                    paragraphs(values.iter().copied()).into()
                }
                _ => (*values.last()?).into(),
            };
            Some((key, value))
        });
        let mut fields = IndexMap::from_iter(joined);
        if let Fragment::Object(own) = self.dialect().new_message(role, content) {
            fields.extend(own);
        }
        Fragment::Object(fields)
    }

    /// One string if all of it is plain text, and else a list of parts. Unless it is to be
    /// `flattened`, a list that comes first stays a list, so that it only grows.
    pub(crate) fn joined_content<'d>(self, all: &[Content<'d>], flattened: bool) -> Fragment<'d> {
        let is_plain = |content: &&Content<'d>| {
            let is_text = |it: Part<'d>| it.kind() == PartKind::Text && it.string().is_text();
            content.stray().is_none()
                && content.parts().all(|it| is_text(it) && it.json.fields().count() <= 2)
        };
        let starts_as_list = !flattened && all.first().is_some_and(|it| it.is_list());
        let count = if starts_as_list { 0 } else { all.iter().take_while(is_plain).count() };
        let (plain, rest) = all.split_at(count);
        let text = paragraphs(plain.iter().flat_map(|content| content.strings()));
        if rest.is_empty() {
            return text.into();
        }
        // On Responses, the model's text has another type than the user's.
        let mut own = all.iter().flat_map(|it| it.parts()).filter(|it| it.kind() == PartKind::Text);
        let kind = own.next().and_then(|part| part.json.get("type").if_set());
        let part = |text: Fragment<'d>| match kind {
            Some(kind) => self.text_part(text).with("type", kind),
            None => self.text_part(text),
        };
        let mut parts = Vec::from_iter((!text.is_empty()).then(|| part(text.into())));
        for content in rest {
            let string = Some(content.json).filter(|it| it.is_text() && !it.is(""));
            parts.extend(string.map(|string| part(string.into())));
            parts.extend(content.stray().map(Into::into));
            parts.extend(content.parts().map(|part| part.json.into()));
        }
        Fragment::Array(parts)
    }
}

fn paragraphs<'d>(strings: impl Iterator<Item = Json<'d>>) -> String {
    Vec::from_iter(strings.filter_map(Json::text).filter(|it| !it.is_empty())).join(PARAGRAPH)
}
