//! Which headers cross the gateway, in each direction.

use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};

pub(crate) use crate::apply::headers::PROBLEM_HEADER;
use crate::apply::headers::{OF_THE_BYTES, OUR_HEADERS, SIGNATURE_START, scope};
use crate::apply::history::Scope;

/// Each of these describes one connection, and so ends at us.
const HOP_BY_HOP: [&str; 11] = [
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

/// Proxies bound a reply's head, as nginx does at 4 KiB. Three such lists leave the provider's own
/// headers more than a third of that.
const MAX_LIST_BYTES: usize = 768;

pub(super) fn scope_of(upstream: &str, head: &Parts, is_single_user: bool) -> Scope {
    let headers = head.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes()));
    scope(upstream, &Vec::from_iter(headers), head.uri.query().unwrap_or_default(), is_single_user)
}

/// The request's headers for the upstream. `token` is ours, and never goes on.
pub(super) fn request_headers(headers: &HeaderMap, token: Option<&str>) -> HeaderMap {
    let holds_token = |value: &[u8]| {
        let last_word = value.rsplit(|byte| *byte == b' ').next().unwrap_or_default();
        token.is_some_and(|token| value == token.as_bytes() || last_word == token.as_bytes())
    };
    end_to_end(headers, |name, value| {
        name == header::HOST || name.as_str().starts_with(OUR_HEADERS) || holds_token(value)
    })
}

/// The reply's headers for the client.
pub(super) fn reply_headers(reply: &reqwest::Response) -> HeaderMap {
    // A client that followed a redirect would take its credentials, and our token, to another host.
    let is_redirect = reply.status().is_redirection();
    end_to_end(reply.headers(), |name, _| {
        name == header::ALT_SVC || (is_redirect && name == header::LOCATION)
    })
}

/// Sets a reply's header to as many of `items` as fit, and then `+N` for the rest. An upstream that is
/// another gateway has headers of our names, so an empty list removes it.
pub(crate) fn set_list(headers: &mut HeaderMap, name: &'static str, items: &[impl AsRef<str>]) {
    let mut list = String::new();
    for (index, item) in items.iter().map(AsRef::as_ref).enumerate() {
        list.extend((index > 0).then_some(','));
        if list.len() + item.len() > MAX_LIST_BYTES {
            list += &format!("+{}", items.len() - index);
            break;
        }
        list += item;
    }
    match HeaderValue::try_from(list).ok().filter(|value| !value.is_empty()) {
        Some(value) => headers.insert(name, value),
        None => headers.remove(name),
    };
}

/// For a message whose body we replace with a plain one of our own.
pub(super) fn drop_stale(headers: &mut HeaderMap) {
    for name in OF_THE_BYTES {
        headers.remove(name);
    }
}

pub(super) fn asks_for_websocket(headers: &HeaderMap) -> bool {
    listed(headers, header::UPGRADE).any(|protocol| protocol.eq_ignore_ascii_case("websocket"))
}

pub(super) fn is_signed(headers: &HeaderMap) -> bool {
    headers
        .get(header::AUTHORIZATION)
        .is_some_and(|value| value.as_bytes().starts_with(SIGNATURE_START.as_bytes()))
}

fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

fn end_to_end(headers: &HeaderMap, is_dropped: impl Fn(&HeaderName, &[u8]) -> bool) -> HeaderMap {
    let named: Vec<&str> = listed(headers, header::CONNECTION).chain(HOP_BY_HOP).collect();
    let kept = headers.iter().filter(|(name, value)| {
        !named.iter().any(|hop| hop.eq_ignore_ascii_case(name.as_str()))
            && !is_dropped(name, value.as_bytes())
    });
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
