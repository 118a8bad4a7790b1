//! Against the real `docker-registry` on loopback, with the real `oras` as the other client.

use std::fs::File;
use std::process::Child;
use std::time::{Duration, Instant};

use prompt_host_tests::Guest;

use crate::registry::*;

/// The user `vendor`, and the bcrypt of `PASSWORD`.
const HTPASSWD: &str = "vendor:$2b$04$6nJK/i13ipzRA7F3mJYqU.QotmQATdK.R7sRXAuPD2lGz0uQWMjOS\n";

/// Killed when it is dropped.
pub struct Registry {
    process: Child,
    pub host: String,
    dir: Scratch,
}

impl Registry {
    pub fn start(has_password: bool) -> Self {
        let dir = Scratch::new();
        let auth = if has_password { "auth: {htpasswd: {realm: test, path: users}}" } else { "" };
        let storage = format!("storage: {{filesystem: {{rootdirectory: {:?}}}}}", dir.path("data"));
        dir.write(
            "config.yml",
            format!("version: 0.1\nhttp: {{addr: '127.0.0.1:0'}}\n{storage}\n{auth}"),
        );
        let log = File::create(dir.write("users", HTPASSWD).path("log")).unwrap();
        let mut command = tool(&dir, "DOCKER_REGISTRY");
        command.args(["serve", "config.yml"]).stdout(log.try_clone().unwrap()).stderr(log);
        let mut registry = Self { process: command.spawn().unwrap(), host: String::new(), dir };
        let started = Instant::now();
        loop {
            let log = registry.dir.read("log");
            if let Some((host, _)) =
                log.split_once("listening on ").and_then(|it| it.1.split_once('"'))
            {
                registry.host = host.into();
                return registry;
            }
            assert!(started.elapsed() < Duration::from_secs(90), "{log}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).ok();
    }
}

#[track_caller]
fn oras(dir: &Scratch, line: &str) -> Run {
    Run::of(tool(dir, "ORAS").args(line.split(' ')).arg("--plain-http")).succeeds()
}

/// A vendor with a key, and an operator who trusts it with the name acme.
fn vendor_and_operator() -> (Scratch, Scratch) {
    let vendor = Scratch::new();
    Run::of(vendor.command("minisign").args("-G -W -p key.pub -s key".split(' '))).succeeds();
    let key = vendor.read("key.pub");
    (vendor, operator(&format!("[trust.publishers.acme]\nkeys = [{key:?}]\nplugins = [\"acme\"]")))
}

/// Makes and signs `acme.wasm` or `acme.md`.
fn release(vendor: &Scratch, file: &str, version: &str) {
    let guest = Guest::new().prefix(&format!("acme says {version}."));
    match file.ends_with(".md") {
        true => vendor.write(file, markdown("acme", version, "")),
        false => vendor.pack(file, &format!("name = \"acme\"\nversion = \"{version}\""), &guest),
    };
    Run::of(vendor.command("minisign").args(["-S", "-s", "key", "-m", file])).succeeds();
}

#[test]
#[ignore = "needs docker-registry, oras and minisign"]
fn a_release_reaches_a_running_server_is_updated_and_is_rolled_back() {
    for has_password in [false, true] {
        let (registry, (vendor, dir)) = (Registry::start(has_password), vendor_and_operator());
        let url = format!("oci://{}/acme/overlay", registry.host);
        let (push, add) = (format!("push acme.wasm {url}"), format!("add --yes {url}"));
        release(&vendor, "acme.wasm", "1.0.0");
        if has_password {
            refuses(&vendor, &push, &["registry-denied", "docker login"]);
            log_in(&dir, &registry.host, "dmVuZG9yOndyb25n");
            refuses(&dir, &add, &["registry-denied", "stored credentials"]);
            for user in [&vendor, &dir] {
                oras(user, &format!("login {} -u vendor -p {PASSWORD}", registry.host));
            }
        }
        refuses(&dir, &add, &["not-published"]);
        let server = dir.serve("");
        let serves = |text: &str| {
            server.wait_until(text, |it| it.render("acme-1")["stable"].to_string().contains(text));
        };
        vendor.run(&push).succeeds().prints(&[&format!("{url}:1.0.0")]);
        dir.run(&add).succeeds();
        serves("acme says 1.0.0.");

        release(&vendor, "acme.wasm", "1.1.0");
        vendor.run(&push).succeeds();
        dir.run("update --yes").succeeds().prints(&["-acme says 1.0.0.", "+acme says 1.1.0."]);
        serves("acme says 1.1.0.");

        drop(registry);
        dir.run("lock acme@1.0.0").succeeds();
        serves("acme says 1.0.0.");
    }
}

#[test]
#[ignore = "needs docker-registry, oras and minisign"]
fn oras_pulls_what_we_push_and_we_add_what_it_pushes() {
    let registry = Registry::start(false);
    for (file, config) in [("acme.wasm", "wasm.config.v0"), ("acme.md", "oci.empty.v1")] {
        let ((vendor, dir), repo) = (vendor_and_operator(), format!("{}/{file}", registry.host));
        release(&vendor, file, "1.0.0");
        vendor.run(&format!("push {file} oci://{repo}")).succeeds();
        let manifest = oras(&vendor, &format!("manifest fetch {repo}:1.0.0")).json();
        assert_eq!(manifest["config"]["mediaType"], format!("application/vnd.{config}+json"));
        let found = oras(&vendor, &format!("discover {repo}:1.0.0 --format json")).json();
        let (puller, signature) =
            (Scratch::new(), found["manifests"][0]["digest"].as_str().unwrap());
        oras(&puller, &format!("pull {repo}:1.0.0"));
        oras(&puller, &format!("pull {repo}@{signature}"));
        let (pulled, own) = (files(&puller), files(&vendor));
        assert!(pulled.len() == 2 && pulled.iter().all(|(name, bytes)| own[name] == *bytes));
        dir.run(&format!("add --yes oci://{repo}")).succeeds();
        assert!(
            dir.read("host.lock").contains(&manifest["layers"][0]["digest"].as_str().unwrap()[7..])
        );

        release(&vendor, file, "1.1.0");
        oras(&vendor, &format!("push {repo}:1.1.0 {file} {file}.minisig"));
        Scratch::new()
            .write(file, std::fs::read(vendor.path(file)).unwrap())
            .run(&format!("push {file} oci://{repo}"))
            .succeeds();
        dir.run("update --yes").succeeds().prints(&["installed acme 1.1.0"]);

        release(&vendor, file, "1.2.0");
        oras(&vendor, &format!("push {repo}:v1.2.0 {file}"));
        refuses(&dir, "update --yes", &["signature-missing"]);
        let kind = "--artifact-type application/vnd.prompt-host.minisig.v1";
        oras(&vendor, &format!("attach {kind} {repo}:v1.2.0 {file}.minisig"));
        dir.run("update --yes").succeeds();
        renders(&dir, "", &["acme says 1.2.0."]);
    }
}
