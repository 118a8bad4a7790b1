//! `[variants]`, on the command line, in the library and over the API.

use prompt_host::{Code, LiveHost, Request};
use serde_json::json;

use crate::service::*;

const VARIANTS: &str = r#"
[variants.off]
disable = ["acme"]
[variants.old]
versions = { acme = "1.0.0" }
[variants.loud]
enable = ["extra"]
settings = { extra.tone = "loud" }
"#;

fn with_variants() -> Scratch {
    let scratch = set_up(VARIANTS);
    let extra = "+++\nopt-in = true\ntemplate = true\n[settings.tone]\ndefault = \"calm\"\n+++\n\
        extra says {{setting:tone}}.";
    scratch.write("plugins/extra.md", extra);
    for version in ["1.0.0", "2.0.0"] {
        let file = component(&scratch, "acme", version, "");
        scratch.write(&format!("plugins/acme-{version}.wasm"), file);
    }
    scratch
}

fn sayings(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.contains(" says ")).collect()
}

#[test]
fn each_way_of_rendering_gives_a_variant_its_own_plugins() {
    let scratch = with_variants();
    let server = scratch.serve("--strict");
    let host = scratch.builder().config(scratch.path("host.toml")).build().unwrap();
    for (variant, expected) in [
        ("default", &["acme says 2.0.0."][..]),
        ("OFF", &[]),
        ("old", &["acme says 1.0.0."]),
        ("loud", &["acme says 2.0.0.", "extra says loud."]),
    ] {
        let run = scratch.run(&format!("render --strict --model {MODEL} --variant {variant}"));
        assert_eq!(sayings(&run.succeeds().stdout), expected);
        let reply = server.post("/api/render", &json!({"model": MODEL, "variant": variant}));
        assert_eq!(sayings(reply.has_status(200).json()["stable"].as_str().unwrap()), expected);
        let prompt = host.render(&Request::new(MODEL).variant(variant)).unwrap();
        assert_eq!(sayings(prompt.stable()), expected);
    }
    let run = scratch.run(&format!("render --model {MODEL} --variant of")).exits(1);
    run.says(&["unknown-variant", "`off`"]);
    let reply = server.post("/api/render", &json!({"model": MODEL, "variant": "of"}));
    reply.is_error(400, "unknown-variant");
}

#[test]
fn a_lease_keeps_its_variant_until_that_goes() {
    let scratch = with_variants();
    let live = LiveHost::new(scratch.builder().config(scratch.path("host.toml"))).unwrap();
    let lease = live.lease_in("old").unwrap();
    let held = || live.host_for(&lease).1;
    assert_eq!(live.lease_in("new").unwrap_err().code(), Code::UNKNOWN_VARIANT);
    assert!(held().variant() == "old" && held().plugins().any(|it| it == "acme@1.0.0"));
    configure(&scratch, "");
    live.reload();
    assert_eq!(held(), live.lease());
}

#[test]
fn a_variant_that_cannot_be_had_is_an_error_that_names_the_cause() {
    let scratch = with_variants();
    for (config, cause) in [
        (
            "[plugins.acme]\nrequired = true\n[variants.a]\ndisable = [\"acme\"]",
            "which is required",
        ),
        ("[variants.default]", "without any variant"),
        ("[variants.\"a b\"]", "lower-case letters"),
        ("[variants.a]\nshare = -1", "a percentage"),
        ("[variants.a]\nshare = 60\n[variants.b]\nshare = 40.5", "add up to 100.5"),
        ("[variants.a]\nenable = [\"acme\"]\ndisable = [\"acme\"]", "both enables and disables"),
        ("[variants.a]\ndisable = [\"acne\"]", "names acne, which is not loaded"),
        ("[variants.a]\nversions.acme = \"3.0.0\"", "variant-version-missing"),
        ("[variants.a]\nsettings.extra.volume = \"11\"\nenable = [\"extra\"]", "volume"),
    ] {
        configure(&scratch, config);
        scratch
            .run(&format!("render --strict --model {MODEL} --variant a"))
            .exits(1)
            .says(&[cause]);
        scratch.run("serve --strict --listen 127.0.0.1:0").exits(1).says(&[cause]);
    }
}

#[test]
fn under_a_lock_a_variants_version_needs_a_pin_of_its_own_which_approves_it_for_no_other() {
    let scratch = with_variants();
    configure(&scratch, "[variants.next]\nversions.acme = \"2.0.0\"");
    let render =
        |variant| scratch.run(&format!("render --strict --model {MODEL} --variant {variant}"));
    scratch.run("lock --variant next acme@2.0.0").exits(2).says(&["there is no host.lock"]);
    scratch.run("lock").succeeds();
    scratch.run("lock acme@1.0.0").succeeds();
    assert!(!scratch.read("host.lock").contains("[variants"));
    render("next").exits(1).says(&["host lock --variant next acme@2.0.0"]);

    let server = scratch.serve("");
    scratch.run("lock --variant next acme@2.0.0").succeeds();
    scratch.run("lock").succeeds().prints(&["0 changes"]);
    assert!(scratch.read("host.lock").contains("[variants.next.acme]"));
    render("next").succeeds().prints(&["acme says 2.0.0."]);
    render("default").succeeds().prints(&["acme says 1.0.0."]);
    server.wait_until("the variant's pin", |server| {
        let reply = server.post("/api/render", &json!({"model": MODEL, "variant": "next"}));
        reply.body.contains("acme says 2.0.0.")
    });
    assert!(stable(&server).contains("acme says 1.0.0."));
}
