//! Credentials go to their own registry, and nowhere else.

use std::os::unix::fs::PermissionsExt;

use prompt_host_tests::{Received, Script};
use serde_json::json;

use crate::registry::stand_in::{StandIn, text};
use crate::registry::*;

/// A 401, unless the request has this `Authorization`.
fn demand(request: &Received, wanted: &str, challenge: &str) -> Option<Script> {
    let given = request.header("authorization").unwrap_or_default();
    let echo = json!({ "errors": [{ "code": "UNAUTHORIZED", "message": given }] }).to_string();
    (given != wanted).then(|| Script::head(401, &[("www-authenticate", challenge)]).write(&echo))
}

fn demand_password(request: &Received) -> Option<Script> {
    demand(request, &format!("Basic {LOGIN}"), "Basic realm=\"test\"")
}

fn demand_token(request: &Received, service: &str) -> Option<Script> {
    match request.target.contains(" /token") {
        true if request.body.contains("refresh_token=dummy-identity") => {
            Some(text(r#"{"access_token":"dummy-token"}"#))
        }
        true => demand_password(request).or_else(|| Some(text(r#"{"token":"dummy-token"}"#))),
        false => {
            let challenge = format!("Bearer realm=\"{service}/token\",service=\"stand-in\"");
            demand(request, "Bearer dummy-token", &challenge)
        }
    }
}

fn logged_in() -> (StandIn, Scratch) {
    let (registry, dir) = (StandIn::with(&["1.0.0"]), operator(""));
    log_in(&dir, registry.host(), LOGIN);
    (registry, dir)
}

#[track_caller]
fn assert_got_no_credentials(other: &StandIn, requests: usize) {
    let received = other.server.take();
    assert_eq!(received.len(), requests, "{received:#?}");
    assert!(received.iter().all(|it| it.header("authorization").is_none()), "{received:#?}");
}

#[test]
fn they_follow_no_redirect_however_many_hops_it_has() {
    let ((registry, dir), store) = (logged_in(), StandIn::with(&[]));
    let first = format!("{}/first", store.server.url);
    registry.rule(move |request| {
        let is_blob = request.target.contains("blobs");
        demand_password(request).or(is_blob.then(|| Script::head(307, &[("location", &first)])))
    });
    store.server.then(Script::head(307, &[("location", "/second")]));
    store.server.then(text(&markdown("acme", "1.0.0", "")));
    let add = format!("add --yes {}", registry.url);
    dir.run(&add).succeeds();
    assert_got_no_credentials(&store, 2);

    store.rule(demand_password);
    refuses(&dir, &add, &["registry-denied"]);
    assert_got_no_credentials(&store, 1);
}

#[test]
fn an_upload_elsewhere_goes_without_them() {
    let ((registry, dir), store) = (logged_in(), StandIn::with(&[]));
    let location = format!("{}/upload", store.server.url);
    registry.rule(move |request| {
        let is_upload = request.target.starts_with("POST");
        demand_password(request)
            .or(is_upload.then(|| Script::head(202, &[("location", &location)])))
    });
    dir.write("p.md", markdown("acme", "1.1.0", ""))
        .run(&format!("push p.md {}", registry.url))
        .succeeds();
    assert_got_no_credentials(&store, 2);
}

#[test]
fn a_token_service_gets_them_if_it_is_the_registrys_own_or_is_named() {
    let ((registry, dir), service) = (logged_in(), StandIn::with(&[]));
    let (add, own, other) = (
        format!("add --yes {}", registry.url),
        registry.server.url.clone(),
        service.server.url.clone(),
    );
    service.rule(|request| demand_token(request, ""));
    registry.rule(move |request| demand_token(request, &other));
    refuses(&dir, &add, &["registry-denied", &format!("--token-service {}", service.host())]);
    assert_got_no_credentials(&service, 1);
    dir.run(&format!("{add} --token-service {}", service.host())).succeeds();
    assert!(
        service
            .server
            .take_one()
            .target
            .ends_with("service=stand-in&scope=repository%3Aacme%3Apull")
    );

    registry.rule(move |request| demand_token(request, &own));
    dir.run(&add).succeeds();
    let config = json!({ "auths": { registry.host(): { "identitytoken": "dummy-identity" } } });
    dir.write(".home/.docker/config.json", config.to_string()).run(&add).succeeds();
}

#[test]
fn those_of_another_registry_are_not_used_and_none_are_printed() {
    let ((registry, dir), other) = (logged_in(), StandIn::with(&["1.0.0"]));
    other.rule(demand_password);
    other.server.take();
    refuses(
        &dir,
        &format!("add --yes {}", other.url),
        &[&format!("docker login {}", other.host())],
    );
    assert_got_no_credentials(&other, 2);

    registry.rule(|request| demand(request, "another", "Basic realm=\"test\""));
    let denied = refuses(&dir, &format!("add --yes {}", registry.url), &["(UNAUTHORIZED)"]);
    let inline = dir.run(&format!("add oci://vendor:{PASSWORD}@{}/acme", registry.host())).exits(2);
    registry.on("a.md?", || text(&markdown("acme", "1.0.0", "")));
    let in_query =
        dir.run(&format!("add --yes {}/a.md?key={PASSWORD}", registry.server.url)).succeeds();
    let all = format!("{denied:?} {inline:?} {in_query:?} {}", dir.read("host.lock"));
    assert!(!all.contains(PASSWORD) && !all.contains(LOGIN), "{all}");
}

#[test]
fn a_credential_helper_is_asked_and_what_it_prints_is_not_shown() {
    let (registry, dir) = logged_in();
    registry.rule(demand_password);
    dir.write(".home/.docker/config.json", r#"{"credsStore":"test"}"#);
    let add = |status: u8| {
        let answer = json!({ "Username": "vendor", "Secret": PASSWORD });
        let helper = "bin/docker-credential-test";
        dir.write(helper, format!("#!/bin/sh\nread -r _\necho '{answer}'\nexit {status}"));
        std::fs::set_permissions(dir.path(helper), PermissionsExt::from_mode(0o755)).unwrap();
        Run::of(dir.host().args(["add", "--yes", &registry.url]).env("PATH", dir.path("bin")))
    };
    assert!(!add(1).exits(1).says(&["docker-credential-test gave no"]).stderr.contains(PASSWORD));
    add(0).succeeds();
}

#[test]
fn dockers_configuration_may_have_a_byte_order_mark() {
    let (registry, dir) = logged_in();
    registry.rule(demand_password);
    let path = ".home/.docker/config.json";
    dir.write(path, format!("\u{feff}{}", dir.read(path)));
    dir.run(&format!("add --yes {}", registry.url)).succeeds();
}

#[test]
fn plain_http_is_only_for_the_host_that_is_named() {
    // Every request ends at this proxy, so no name is looked up.
    let (proxy, dir) = (StandIn::with(&[]), operator(""));
    proxy.on("", || Script::head(503, &[]));
    for name in ["a", "b"] {
        dir.write(&format!("plugins/{name}.md"), markdown(name, "1.0.0", ""));
    }
    dir.run("lock").succeeds();
    let sources = "[sources]\na = \"oci://a.test/a\"\nb = \"oci://b.test/b\"";
    dir.write("host.lock", dir.read("host.lock") + sources);
    let mut host = dir.host();
    host.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &proxy.server.url)));
    Run::of(host.env("NO_PROXY", "").args(["update", "--plain-http", "A.test"])).exits(1);
    let targets: Vec<_> = proxy.server.take().into_iter().map(|it| it.target).collect();
    assert_eq!(targets, ["GET http://a.test/v2/a/tags/list", "CONNECT b.test:443"]);
    operator("").run("update --plain-http oci://a.test/a").exits(2).says(&["only the host"]);
}
