//! What a provider's path is for.

use std::sync::LazyLock;

use regex::Regex;

use super::Api;
use crate::base::text::percent_decoded;
use crate::wire::document::Document;
use crate::wire::stream::Framing;

/// The versions that stand as a segment of a path.
pub(crate) const VERSIONS: [&str; 4] = ["v1", "v1alpha", "v1beta", "v1beta1"];

/// What stands before an API's own path: versions, which clients may repeat, Azure's `openai` and
/// deployment, and Vertex AI's project and endpoint.
static PREAMBLE: LazyLock<Regex> = LazyLock::new(|| {
    let filler = format!("(?:{}/|openai/|/)*", VERSIONS.join("/|"));
    let vertex = "projects/[^/]+/locations/[^/]+/(?:endpoints/[^/]+/)?";
    Regex::new(&format!("^{filler}(?:deployments/([^/]+)/{filler}|{vertex})?"))
        .expect("the pattern is valid")
});

/// The paths that are known to put no prompt before a chat model. Any other might, so a new or a
/// misspelt path can never carry a call past a required plugin.
static NO_MODEL_CALL: LazyLock<Regex> = LazyLock::new(|| {
    let paths = [
        // Stores and other kinds of model, with all that is below them.
        "((upload/)?v[0-9][a-z0-9]*/)?(files|uploads|vector_stores|containers|skills|assistants\
         |fine_tuning|audio|images|videos|organizations?)(/.*)?",
        // Actions, wherever a provider has put them.
        "(.*[/:])?(embeddings?|embed|embedContent|batchEmbedContents|rerank|reranking|moderations\
         |score|classify|pooling|tokenize|detokenize|countTokens|estimate-token-count\
         |computeTokens|asyncBatchEmbedContent|apply-template|cancel)",
        // Changes to what a provider has stored.
        "threads|threads/thread_[^/]+|threads/[^/]+/messages(/[^/]+)?",
        "conversations/conv_[^/]+/items|chat/completions/chatcmpl-[^/]+",
        // A login.
        "oauth/token",
    ];
    Regex::new(&format!("^(?:{})$", paths.join("|"))).expect("the pattern is valid")
});

/// What a request's prompt is sent for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// The model's next reply.
    #[default]
    Turn,
    TokenCount,
    /// A count of the tokens of its messages alone, unless it wraps a whole request.
    MessageCount,
    /// A shorter history, to go on with.
    Compaction,
}

/// A request's path and query, as a [`Dialect`](super::Dialect) matches them.
#[derive(Clone, Copy)]
pub(crate) struct RequestPath<'a> {
    /// All of the path but its leading `/`, such as `v1beta/models/M:countTokens`.
    pub whole: &'a str,
    /// The API's own part of that, such as `models/M:countTokens`.
    pub own: &'a str,
    deployment: Option<&'a str>,
    /// It may hold a credential.
    query: &'a str,
}

impl<'a> RequestPath<'a> {
    pub fn new(whole: &'a str, query: &'a str) -> Self {
        let trimmed = whole.trim_end_matches('/');
        let preamble = PREAMBLE.captures(trimmed).expect("the pattern matches an empty text");
        let deployment = preamble.get(1).map(|name| name.as_str());
        Self { whole, own: &trimmed[preamble[0].len()..], deployment, query }
    }

    /// The three parts of Google's `COLLECTION/MODEL:METHOD`, such as `publishers/anthropic/models`,
    /// `claude-opus-4-5@20251101` and `rawPredict`.
    pub fn model_method(self) -> Option<(&'a str, String, &'a str)> {
        let (collection, last) = self.own.rsplit_once('/')?;
        let (model, method) = last.rsplit_once(':')?;
        Some((collection, percent_decoded(model), method))
    }

    /// The query's first value of this name.
    pub fn parameter(self, name: &str) -> Option<String> {
        let mut pairs = self.query.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| percent_decoded(key) == name).map(|(_, value)| percent_decoded(value))
    }

    /// The API whose clients ask for this path, if that is clear from the path alone.
    pub fn api(self) -> Option<Api> {
        let of_endpoint = Endpoint::of(self).map(|endpoint| endpoint.api);
        of_endpoint.or_else(|| Api::ALL.into_iter().find(|api| api.has_route(self.whole)))
    }
}

/// A path of a model API whose body holds a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub api: Api,
    pub purpose: Purpose,
    /// The model that the path names, as Azure's and Google's do. The body's own wins.
    pub model: Option<String>,
    /// Whether the path asks for a stream, whatever the body says.
    pub is_streamed: bool,
    /// How a stream from this path is framed.
    pub framing: Framing,
}

impl Endpoint {
    /// For a path that leaves the model and streaming to the body.
    pub fn new(api: Api, purpose: Purpose) -> Self {
        Self { api, purpose, model: None, is_streamed: false, framing: Framing::Events }
    }

    pub fn of(path: RequestPath<'_>) -> Option<Self> {
        Api::ALL.into_iter().find_map(|api| {
            let listed = api.layout().paths.iter().find(|(known, _)| *known == path.own);
            let model = path.deployment.map(percent_decoded);
            let listed = listed.map(|(_, purpose)| Self { model, ..Self::new(api, *purpose) });
            listed.or_else(|| api.dialect().endpoint(path))
        })
    }
}

/// Whether a POST of `body` could call a model, on a `path` that is no [`Endpoint`].
pub(crate) fn may_call_model(path: RequestPath<'_>, body: &[u8]) -> bool {
    if let Some(known) = Api::ALL.iter().find_map(|api| api.dialect().calls_model(path, body)) {
        return known;
    }
    let path = path.own;
    if matches!(Vec::from_iter(path.split('/'))[..], ["conversations"] | ["conversations", _]) {
        // OpenAI only stores a conversation there, but Mistral runs one.
        let only_stores = |body: Document<'_>| {
            body.root().fields().all(|(key, _)| key.is_any_of(&["items", "metadata"]))
        };
        return !body.is_empty() && !Document::from_bytes(body).is_ok_and(only_stores);
    }
    // A provider may serve a chat model below any of its other paths. A thread only stores messages.
    let mut endpoints = Api::ALL.into_iter().flat_map(|api| api.layout().paths);
    let ends_as_endpoint = endpoints.any(|(known, _)| path.ends_with(known));
    (ends_as_endpoint && !path.starts_with("threads/")) || !NO_MODEL_CALL.is_match(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_of_a_path_is_recognised() {
        for (path, api, purpose, model) in [
            ("messages", Api::Anthropic, Purpose::Turn, None),
            ("v1/messages/count_tokens", Api::Anthropic, Purpose::TokenCount, None),
            ("responses/input_tokens", Api::OpenAiResponses, Purpose::TokenCount, None),
            ("responses/compact/", Api::OpenAiResponses, Purpose::Compaction, None),
            ("openai/v1/responses", Api::OpenAiResponses, Purpose::Turn, None),
            ("deployments/main/chat/completions", Api::OpenAiChat, Purpose::Turn, Some("main")),
            ("openai/deployments/v1/chat/completions", Api::OpenAiChat, Purpose::Turn, Some("v1")),
            ("v1beta/openai/chat/completions", Api::OpenAiChat, Purpose::Turn, None),
            (
                "v1beta1/projects/p/locations/l/endpoints/openapi/chat/completions",
                Api::OpenAiChat,
                Purpose::Turn,
                None,
            ),
            (
                "v1/projects/p/locations/l/publishers/anthropic/models/m%401:rawPredict",
                Api::Anthropic,
                Purpose::Turn,
                Some("m@1"),
            ),
            (
                "v1/projects/p/locations/l/publishers/anthropic/models/count-tokens:rawPredict",
                Api::Anthropic,
                Purpose::TokenCount,
                None,
            ),
        ] {
            let expected =
                Endpoint { model: model.map(String::from), ..Endpoint::new(api, purpose) };
            assert_eq!(Endpoint::of(RequestPath::new(path, "")), Some(expected));
        }
    }

    #[test]
    fn a_path_that_is_no_endpoint_may_call_a_model_unless_it_is_known_not_to() {
        let never = "threads/t_1/messages responses/resp_1/cancel chat/completions/chatcmpl-1 \
            deployments/main/embeddings files files/f_1/content upload/v1beta/files tokenize \
            audio/speech messages/batches/b_1/cancel v1beta/models/m:embedContent \
            v1beta1/publishers/google/models/m:computeTokens v1alpha/models/m:asyncBatchEmbedContent \
            conversations/conv_1/items score classify pooling tokenizers/estimate-token-count";
        let maybe = "messages/batches batches completions deployments/messages threads/runs \
            threads/t_1/runs Chat/Completions chat//completions chat/%63ompletions \
            v1beta/models/m:predict projects/p/locations/l/publishers/mistralai/models/m:rawPredict \
            filesystem/chat agents/files audio/chat/completions images/v1/responses files/messages";
        for (paths, expected) in [(never, false), (maybe, true)] {
            for path in paths.split_whitespace() {
                let parsed = RequestPath::new(path, "");
                assert_eq!(Endpoint::of(parsed), None, "{path}");
                assert_eq!(may_call_model(parsed, b"{}"), expected, "{path}");
            }
        }
        assert!(!may_call_model(RequestPath::new("conversations", ""), br#"{"items": []}"#));
        assert!(may_call_model(
            RequestPath::new("conversations/conv_1", ""),
            br#"{"inputs": "Hi."}"#
        ));
    }

    #[test]
    fn a_parameter_is_decoded_and_a_stray_percent_sign_stays() {
        let path = RequestPath::new("", "salt=1&%61lt=s%73e&odd=5%é%");
        let values = ["alt", "odd", "key"].map(|name| path.parameter(name));
        assert_eq!(values, [Some("sse".into()), Some("5%é%".into()), None]);
    }
}
