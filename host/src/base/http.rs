//! What our HTTP clients share: how one is made, and how its failures are worded.

use reqwest::{Client, ClientBuilder};

use super::diagnostic::Error;

/// The hint for each way in which rustls refuses a server's certificate, by a part of its message.
const CERTIFICATE_HINTS: [(&[&str], &str); 3] = [
    (
        &["CaUsedAsEndEntity", "UnsupportedCertVersion", "not valid for any names"],
        "a server's certificate must name its host and be no CA's; remake it with `openssl req -x509 \
         -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:HOST` (IP:ADDRESS for an \
         address), and put it in SSL_CERT_FILE",
    ),
    (
        &["UnknownIssuer", "BadSignature"],
        "to trust a private CA or a self-signed certificate, put it in SSL_CERT_FILE, and restart",
    ),
    (&[""], "check the certificate's names and dates, and this machine's clock"),
];

/// A client that follows no redirect. Unless it `needs_tls`, the machine needs no certificates.
pub(crate) fn http_client(needs_tls: bool) -> ClientBuilder {
    choose_tls_provider();
    let builder = Client::builder().redirect(reqwest::redirect::Policy::none());
    if needs_tls { builder } else { builder.tls_certs_only([]) }
}

pub(crate) fn choose_tls_provider() {
    // An error says only that one is installed already.
    #[allow(deprecated, reason = "the other provider is a far larger C build")]
    rustls::crypto::ring::default_provider().install_default().ok();
}

pub(crate) fn causes(
    error: &reqwest::Error,
) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(std::error::Error::source(error), |cause| (*cause).source())
}

/// Never the error itself, which quotes the URL, and its query may hold a key.
pub(crate) fn root_cause(error: &reqwest::Error) -> String {
    let root = causes(error).last().map(ToString::to_string);
    super::text::printable(root.as_deref().unwrap_or("no reason was given"), 300)
}

/// Replaces the hint of an error whose message says that a certificate was refused.
pub(crate) fn with_certificate_hint(error: Error) -> Error {
    let message = error.to_string();
    let reason = message.split_once("invalid peer certificate").map(|(_, reason)| reason);
    let is_named = |sign: &&str| reason.is_some_and(|reason| reason.contains(sign));
    match CERTIFICATE_HINTS.iter().find(|(signs, _)| signs.iter().any(is_named)) {
        Some((_, hint)) => error.with_hint(*hint),
        None => error,
    }
}
