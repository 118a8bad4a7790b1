//! What a request's headers mean, whoever sends it on.

use super::history::Scope;
use super::key::Key;
use crate::wire::api::Api;

/// The start of the names of the headers that are for us, and not for the provider.
pub(crate) const OUR_HEADERS: &str = "x-prompt-host-";
pub(crate) const PROBLEM_HEADER: &str = "x-prompt-host-problem";
/// The start of an `Authorization` with AWS's Signature Version 4, in either of its algorithms.
pub(crate) const SIGNATURE_START: &str = "AWS4-";

/// Each of these is true only of the very bytes that it came with.
pub(crate) const OF_THE_BYTES: [&str; 6] =
    ["content-digest", "content-encoding", "content-md5", "digest", "etag", "repr-digest"];

/// Where the providers and their routers take a key.
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];
pub(crate) const CREDENTIAL_PARAMETERS: [&str; 4] = ["key", "api-key", "api_key", "access_token"];

/// The API whose errors a client is likeliest to read, where its path does not say.
pub(crate) fn api_by_headers(has_header: impl Fn(&str) -> bool) -> Api {
    if has_header("anthropic-version") { Api::Anthropic } else { Api::OpenAiChat }
}

/// What all keys of one credential at one upstream are derived from.
pub(crate) fn scope(
    upstream: &str,
    headers: &[(&str, &[u8])],
    query: &str,
    is_single_user: bool,
) -> Scope {
    let headers = CREDENTIAL_HEADERS.iter().flat_map(|wanted| {
        headers
            .iter()
            .filter(|(name, _)| name.eq_ignore_ascii_case(wanted))
            .map(|(_, value)| *value)
    });
    let parameters = query.split('&').filter(|pair| {
        pair.split_once('=').is_some_and(|(name, _)| CREDENTIAL_PARAMETERS.contains(&name))
    });
    let credentials = headers.chain(parameters.map(str::as_bytes));
    let upstream = Key(0).child("upstream", upstream.as_bytes());
    let credential = credentials.fold(upstream, |key, it| key.child("credential", it));
    Scope { upstream, credential, is_single_user }
}
