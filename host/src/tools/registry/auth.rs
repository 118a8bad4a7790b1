//! Answers a registry's challenge, with what `docker login` stored for that registry.

use std::env;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use docker_credential::{CredentialRetrievalError as Unavailable, DockerCredential};
use http_auth::{ChallengeParser, ChallengeRef};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, Url};
use serde::Deserialize;

use super::http::{Http, Reply, Request, origin};
use super::source::login_key;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::read_text;
use crate::base::text::printable;
use crate::engine::config::CONFIG_BYTES;

/// The answer to a challenge.
pub(super) struct Login {
    /// The value of `Authorization`.
    pub header: Option<String>,
    /// What to do if it does not suffice.
    pub hint: String,
}

/// A token service's reply, which has the token under either name or both.
#[derive(Deserialize)]
struct TokenReply {
    token: Option<String>,
    access_token: Option<String>,
}

/// `challenge` is a 401 from `registry` itself. `scope` is the access that a token must give.
pub(super) fn log_in(http: &Http, registry: &str, scope: &str, challenge: &Reply) -> Result<Login> {
    let headers = challenge.headers.get_all(WWW_AUTHENTICATE).into_iter();
    let challenges: Vec<ChallengeRef<'_>> = headers
        .flat_map(|header| ChallengeParser::new(header.to_str().unwrap_or_default()).flatten())
        .collect();
    let (mut credential, mut hint) = stored_credential(registry);
    let Some(bearer) = challenges.iter().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
        return Ok(Login { header: credential.as_ref().and_then(basic), hint });
    };
    let parameter = |name: &str| {
        let found = bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map(|(_, value)| value.to_unescaped())
    };
    let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
    let realm = realm.ok_or_else(|| unusable("the registry names no token service"))?;
    let is_allowed = is_own_service(&realm, &challenge.url)
        || http.network.token_service.as_deref() == Some(realm.authority());
    if credential.take_if(|_| !is_allowed).is_some() {
        hint = format!(
            "the credentials were not sent to {}, which is not the registry's own; if you trust it with them, pass `--token-service {}`",
            origin(&realm),
            printable(realm.authority(), 200),
        );
    }
    let reply =
        http.send(token_request(realm, parameter("service"), scope, credential.as_ref()))?;
    let reply = reply.or_error().map_err(|error| match error.code() {
        Code::REGISTRY_DENIED => error.with_hint(&hint),
        _ => unusable(&format!("the token service: {error}")),
    })?;
    let reply: Option<TokenReply> = serde_json::from_slice(&reply.body).ok();
    let token = reply.and_then(|reply| reply.token.or(reply.access_token));
    let token = token.filter(|it| it.bytes().all(|byte| byte.is_ascii_graphic()));
    let token = token.ok_or_else(|| unusable("the token service returned no token"))?;
    Ok(Login { header: Some(format!("Bearer {token}")), hint })
}

fn token_request(
    mut realm: Url,
    service: Option<String>,
    scope: &str,
    credential: Option<&DockerCredential>,
) -> Request {
    let service = service.iter().map(|service| ("service", service.as_str()));
    let fields = service.chain([("scope", scope)]);
    let Some(DockerCredential::IdentityToken(token)) = credential else {
        realm.query_pairs_mut().extend_pairs(fields);
        let headers = credential.and_then(basic).map(|value| (AUTHORIZATION, value));
        return Request { headers: Vec::from_iter(headers), ..Request::new(Method::GET, realm) };
    };
    let grant =
        [("grant_type", "refresh_token"), ("client_id", "prompt-host"), ("refresh_token", token)];
    // A form is encoded as a query is.
    let mut form = realm.clone();
    form.query_pairs_mut().clear().extend_pairs(fields.chain(grant));
    let body = form.query().unwrap_or_default().as_bytes().into();
    Request { body, ..Request::new(Method::POST, realm) }
        .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
}

fn basic(credential: &DockerCredential) -> Option<String> {
    let DockerCredential::UsernamePassword(user, password) = credential else {
        return None;
    };
    Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
}

/// With a hint for when access is denied. A public repository needs none, so no failure is fatal.
fn stored_credential(registry: &str) -> (Option<DockerCredential>, String) {
    let in_home = || Some(dirs::home_dir()?.join(".docker"));
    let folder = env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(in_home);
    let config = folder.and_then(|it| read_text(&it.join("config.json"), CONFIG_BYTES).ok());
    let (config, key) = (config.unwrap_or_default(), login_key(registry));
    let problem = match docker_credential::get_credential_from_reader(config.as_bytes(), &key) {
        Ok(credential) => {
            let hint = format!(
                "the stored credentials do not allow this; check the repository's name, or run `docker login {registry}` again"
            );
            return (Some(credential), hint);
        }
        // Its own text would show what the helper printed.
        Err(Unavailable::HelperFailure { helper, .. }) => {
            format!("{} gave no credentials", printable(&helper, 100))
        }
        Err(Unavailable::HelperCommunicationError) => {
            "Docker's credential helper could not be run".into()
        }
        Err(_) => "Docker's config.json gave no credentials".into(),
    };
    (None, format!("{problem}; sign in with `docker login {registry}`"))
}

/// Registries often keep their token service beside them, as `auth.example.com` is beside
/// `registry.example.com`.
fn is_own_service(realm: &Url, registry: &Url) -> bool {
    let domain = registry.domain().map(|name| match name.split_once('.') {
        Some((_, parent)) if parent.contains('.') => parent,
        _ => name,
    });
    let is_beside = realm.domain().zip(domain).is_some_and(|(name, domain)| {
        name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    });
    realm.origin() == registry.origin() || (realm.scheme() == "https" && is_beside)
}

fn unusable(message: &str) -> Error {
    Error::new(Code::REGISTRY_FAILED, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_service_is_the_registrys_own_only_in_its_domain_and_with_tls() {
        for (realm, registry, is_own) in [
            ("https://auth.example.com/token", "https://registry.example.com", true),
            ("https://example.com/token", "https://registry.example.com:5050", true),
            ("http://127.0.0.1:5000/token", "http://127.0.0.1:5000", true),
            ("http://127.0.0.1:5001/token", "http://127.0.0.1:5000", false),
            ("http://auth.example.com/token", "https://registry.example.com", false),
            ("https://not-example.test/token", "https://registry.example.test", false),
            ("https://other.test/token", "https://example.test", false),
        ] {
            let [realm, registry] = [realm, registry].map(|url| url.parse().unwrap());
            assert_eq!(is_own_service(&realm, &registry), is_own, "{realm}");
        }
    }
}
