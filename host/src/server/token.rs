//! The secret that clients must send.

use axum::extract::Request;
use subtle::ConstantTimeEq;

use crate::base::diagnostic::{Code, Error, Result};
use crate::gateway::is_gateway_path;

/// The environment variable that holds the token.
pub(crate) const TOKEN_VARIABLE: &str = "PROMPT_HOST_TOKEN";
pub(crate) const TOKEN_HEADER: &str = "x-prompt-host-token";

pub(crate) struct Token(pub(crate) String);

impl Token {
    /// A variable that is set but blank is an error: it is a secret that failed to arrive.
    pub fn from_environment() -> Result<Option<Self>> {
        let Some(value) = std::env::var_os(TOKEN_VARIABLE) else {
            return Ok(None);
        };
        let token = value.to_string_lossy().trim().to_owned();
        if token.is_empty() || !token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
            let message = format!("{TOKEN_VARIABLE} is blank, or is not printable ASCII");
            return Err(Error::new(Code::INVALID_OPTION, message)
                .with_hint("set it to a long random value, or unset it"));
        }
        Ok(Some(Self(token)))
    }

    pub(super) fn is_in(&self, request: &Request) -> bool {
        let text = |name: &str| request.headers().get(name)?.to_str().ok();
        let bearer = text("authorization")
            // On its way to a provider, `Authorization` is the provider's.
            .filter(|_| !is_gateway_path(request.uri().path()))
            .and_then(|value| value.split_once(' '))
            .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token));
        let mut offered = text(TOKEN_HEADER).into_iter().chain(bearer);
        offered.any(|offered| offered.trim().as_bytes().ct_eq(self.0.as_bytes()).into())
    }
}
