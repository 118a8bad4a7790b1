use super::{Site, failures, overlay, replicas_share_leases, store_status, wait_for_recovery};
use prompt_host_tests::replicas::Valkey;

const FORMAT: &str = "{prompt-host}:rows";

fn start() -> (Valkey, Site) {
    let valkey = Valkey::start();
    let site = Site::new(&format!("--state {}", valkey.url()));
    (valkey, site)
}

#[test]
#[ignore = "needs valkey-server"]
fn replicas_share_their_leases() {
    let valkey = Valkey::start();
    replicas_share_leases(&format!("{}/3", valkey.url()));
    assert_eq!(valkey.run("-n 0 DBSIZE"), "0\n");
    let keys = valkey.run("-n 3 KEYS *");
    assert!(keys.lines().count() > 4, "{keys}");
    for key in keys.lines() {
        let seconds_left: u32 = valkey.run(&format!("-n 3 TTL {key}")).trim().parse().unwrap();
        assert!((80_000..=86_400).contains(&seconds_left), "{key}");
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn a_server_that_is_killed_is_passed_over_until_it_is_back() {
    let (mut valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run("SAVE");
    valkey.kill();
    site.sees_outage(&server, "down");
    Site::new("").is_refused(&valkey.url()).says(&[&format!("127.0.0.1:{}", valkey.port)]);
    valkey.restart();
    wait_for_recovery(&server);
    assert!(site.finds_old_conversation(&server));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_closed_connection_is_no_failure() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run("CLIENT KILL TYPE normal");
    assert!(site.finds_old_conversation(&server));
    assert_eq!(store_status(&server)["failures"], 0);
}

#[test]
#[ignore = "needs valkey-server"]
fn only_one_request_waits_for_a_server_that_hangs() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run("CONFIG SET slowlog-log-slower-than 0");
    valkey.signal("STOP");
    site.sees_outage(&server, "slow");
    Site::new("").is_refused(&valkey.url()).says(&["did not respond in time"]);
    valkey.signal("CONT");
    wait_for_recovery(&server);
    // The gateway's own probes read no record.
    let log = valkey.run("SLOWLOG GET -1");
    let reads = log.matches("MGET\n").count() - log.matches(&format!("MGET\n{FORMAT}")).count();
    assert_eq!(reads, 1, "{log}");
    assert!(site.finds_old_conversation(&server));
}

#[test]
#[ignore = "needs valkey-server"]
fn a_full_server_is_still_read() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run("CONFIG SET maxmemory 1");
    assert!(site.finds_old_conversation(&server) && site.finds_old_conversation(&site.serve()));
    site.words(&server, "new");
    assert_eq!(failures(&server, "full"), 2.0);
    valkey.run("CONFIG SET maxmemory 0");
    site.words(&server, "newer");
    assert_eq!(server.get("/api/cache").json()["conversations"], 2);
}

#[test]
#[ignore = "needs valkey-server"]
fn keys_of_a_newer_release_or_another_program_are_not_written_to() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run(&format!("HSET {FORMAT} version 3"));
    let before = valkey.run(&format!("HGETALL {FORMAT}"));
    site.sees_outage(&server, "newer");
    Site::new("").is_refused(&valkey.url()).says(&["it has format 3"]);
    assert_eq!(valkey.run(&format!("HGETALL {FORMAT}")), before);
    valkey.run(&format!("HSET {FORMAT} version 2"));
    wait_for_recovery(&server);
    assert!(site.finds_old_conversation(&server));

    valkey.run(&format!("SET {FORMAT} theirs"));
    Site::new("").is_refused(&valkey.url()).says(&["holds other data"]);
    assert_eq!(valkey.run(&format!("GET {FORMAT}")), "theirs\n");
}

#[test]
#[ignore = "needs valkey-server"]
fn a_damaged_record_costs_one_conversation_and_no_request() {
    for kind in [r#"{"link""#, r#"{"line""#] {
        let (valkey, site) = start();
        site.loses_only_the_damaged_conversation(|| {
            for key in valkey.run("KEYS *").lines().filter(|key| *key != FORMAT) {
                if valkey.run(&format!("GETRANGE {key} 19 25")).starts_with(kind) {
                    valkey.run(&format!("APPEND {key} x"));
                }
            }
        });
    }
}

#[test]
#[ignore = "needs valkey-server"]
fn a_server_that_evicts_keys_is_no_failure() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.run("CONFIG SET maxmemory-policy volatile-lru maxmemory 1");
    server.wait_until("the eviction of every key", |_| valkey.run("DBSIZE") == "0\n");
    valkey.run("CONFIG SET maxmemory 0");
    assert!(!site.finds_old_conversation(&server));
    site.put(&[&server], "third.md", &overlay("third", "1.0.0", "THIRD"));
    assert_eq!(site.words(&server, "old"), "ONE OTHER");
    assert_eq!(store_status(&server)["failures"], 0);
}

#[test]
#[ignore = "needs valkey-server"]
fn the_status_asks_the_server_nothing() {
    let (valkey, site) = start();
    let server = site.serve_old_conversation();
    valkey.signal("STOP");
    let status = server.get("/api/cache").json();
    assert_eq!([&status["conversations"], &status["leases"]["acme@1.0.0"]], [1, 1]);
}

#[test]
#[ignore = "needs valkey-server"]
fn a_password_is_used_and_never_shown() {
    let (valkey, site) = (Valkey::start(), Site::new(""));
    valkey.run("ACL SETUSER gateway on >hunter2/x ~{prompt-host}:* +@all -@scripting");
    let url = |password: &str| format!("redis://gateway:{password}@127.0.0.1:{}", valkey.port);
    let config =
        |password| format!("plugin-dirs = [\"plugins\"]\n[gateway]\nstate = \"{}\"", url(password));
    let mut shown =
        site.is_refused(&url("hunter2")).says(&["refused the user or the password"]).stderr;

    site.dir.write("host.toml", config("hunter2%2Fx"));
    let server = site.serve_old_conversation();
    valkey.run("ACL DELUSER gateway");
    site.sees_outage(&server, "down");
    site.dir.move_in("host.toml", config("hunter2-new"));
    let status = || {
        let run = site.dir.run(&format!("status --verbose --url {}", server.url));
        run.stdout + &run.stderr
    };
    server.wait_until("the report", |_| status().contains("restart-needed"));
    shown.extend(["/api/cache", "/api/plugins", "/metrics", "/"].map(|it| server.get(it).body));
    shown.extend([status(), server.log()]);
    assert!(!shown.contains("hunter2"), "{shown}");

    valkey.run("CONFIG SET requirepass other");
    site.is_refused(&valkey.url()).says(&["needs a password"]);
}

#[test]
#[ignore = "needs valkey-server"]
fn tls_needs_a_certificate_that_the_machine_trusts() {
    let (valkey, site) = (Valkey::start_with_tls(), Site::new(""));
    let url = format!("rediss://127.0.0.1:{}", valkey.port);
    site.is_refused(&url).says(&["certificate"]);
    let trusted = valkey.dir.path("certificate.pem");
    let flags = format!("{} --state {url}", site.flags);
    let server = site.dir.serve_with(&flags, &[("SSL_CERT_FILE", trusted.to_str().unwrap())]);
    site.words(&server, "first");
    assert_eq!(server.get("/api/cache").json()["conversations"], 1);
}
