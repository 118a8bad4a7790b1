//! For an upstream that `host wrap` chose by default. The program may have had another provider in
//! mind, so a request goes on only if its keys show that they are this provider's. Any header may
//! hold a key, so an unknown program's request keeps only those that the providers are known to take.

use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::HeaderMap;
use axum::http::request::Parts;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use regex::Regex;
use reqwest::Url;

use crate::apply::headers::CREDENTIAL_PARAMETERS;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::config::gateway::known_provider;

/// What each provider puts in its keys and its logins' tokens. `T3BlbkFJ` is "OpenAI" in Base64.
const KEY_FORMS: [(&str, &str); 4] = [
    ("anthropic", "^sk-ant-"),
    ("google", r"^(AIza|AQ\.|ya29\.)"),
    ("openai", "^(sk-(proj|svcacct|admin)-|sk-.*T3BlbkFJ|ek_)"),
    ("openrouter", "^sk-or-"),
];
/// OpenAI's logins give a JWT, whose claims name this.
const OPENAI_AUDIENCE: &str = "\"https://api.openai.com/";
/// Anthropic's clients get and renew a login's token here, before they have any key.
const ANTHROPIC_LOGIN: &str = "/v1/oauth/token";
/// These cover the providers' own headers, and those of routers, such as `Helicone-Auth`.
const KEY_HEADER_ENDINGS: [&str; 4] = ["auth", "authorization", "api-key", "apikey"];
/// The starts of the other headers' names that HTTP, the providers and their own agents define.
const KNOWN_HEADERS: &str = "accept content- cache-control if- range referer user-agent last-event-id \
    idempotency-key traceparent x-request-id x-client-request-id x-stainless- anthropic- x-anthropic- \
    x-app x-claude- x-organization-uuid openai- x-openai- x-oai- chatgpt- x-codex- originator \
    session-id session_id thread-id version x-session- x-goog- x-gemini- x-upload-content- x-android- \
    x-ios-bundle- x-server-timeout x-http-method-override http-referer x-title x-openrouter-";

pub(crate) struct KeyCheck {
    host: String,
    provider: Option<&'static str>,
    form: Option<Regex>,
    own_keys: Vec<String>,
    keeps_headers: bool,
    has_refused: AtomicBool,
}

impl KeyCheck {
    /// `own_keys` pass whatever their form.
    pub fn new(url: &Url, own_keys: Vec<String>, keeps_headers: bool) -> Self {
        let provider = known_provider(url.as_str());
        let form = KEY_FORMS.iter().find(|(name, _)| Some(*name) == provider);
        Self {
            host: url.host_str().unwrap_or_default().into(),
            provider,
            form: form.map(|(_, pattern)| Regex::new(pattern).expect("the pattern is valid")),
            own_keys,
            keeps_headers,
            has_refused: AtomicBool::new(false),
        }
    }

    /// Gives those of `sent`, the headers for the upstream, that may go there.
    pub fn allow(&self, head: &Parts, sent: HeaderMap) -> Result<HeaderMap> {
        let is_key = |name: &str| KEY_HEADER_ENDINGS.iter().any(|it| name.ends_with(it));
        let headers = head.headers.iter().filter(|(name, _)| is_key(name.as_str()));
        let headers = headers.map(|(_, value)| String::from_utf8_lossy(value.as_bytes()));
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let parameters = query.split('&').filter_map(|pair| {
            let (name, value) = pair.split_once('=')?;
            CREDENTIAL_PARAMETERS.contains(&name).then_some(value.into())
        });
        let keys = Vec::from_iter(headers.chain(parameters).filter(|it| !it.is_empty()));
        let is_login = self.provider == Some("anthropic") && path.ends_with(ANTHROPIC_LOGIN);
        // Google's Python client sends a file with no key, under the id that the upstream gave it.
        let is_upload = path.contains("/upload/") && query.contains("upload_id=");
        // With no key, a body or a query may have been meant for a server of the user's own.
        let says_nothing = head.method.is_safe() && query.is_empty();
        let is_vouched_for = !keys.is_empty() || says_nothing || is_login || is_upload;
        if is_vouched_for && keys.iter().all(|it| self.is_own(it)) {
            if self.keeps_headers {
                return Ok(sent);
            }
            let is_known = |name: &str| KNOWN_HEADERS.split(' ').any(|it| name.starts_with(it));
            let kept = sent.iter().filter(|it| is_key(it.0.as_str()) || is_known(it.0.as_str()));
            return Ok(kept.map(|(name, value)| (name.clone(), value.clone())).collect());
        }
        self.has_refused.store(true, Ordering::Relaxed);
        Err(Error::new(Code::FOREIGN_KEY, self.message()))
    }

    /// For the summary, since a program may hide the error that it got.
    pub fn warning(&self) -> Option<Diagnostic> {
        let has_refused = self.has_refused.load(Ordering::Relaxed);
        has_refused.then(|| Diagnostic::warning(Code::FOREIGN_KEY, self.message()))
    }

    fn is_own(&self, credential: &str) -> bool {
        let bearer = credential.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        let key = bearer.map_or(credential, |(_, key)| key).trim();
        self.own_keys.iter().any(|own| own.trim() == key)
            || self.form.as_ref().is_some_and(|form| form.is_match(key))
            || (self.provider == Some("openai") && is_token_for_openai(key))
    }

    fn message(&self) -> String {
        format!(
            "a request was not sent to {}, which is only a default: its key is missing, or is not \
             known to be that provider's",
            self.host
        )
    }
}

fn is_token_for_openai(key: &str) -> bool {
    let claims = key.split('.').nth(1).and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it).ok());
    claims.is_some_and(|it| String::from_utf8_lossy(&it).contains(OPENAI_AUDIENCE))
}
