//! Holds `docs/diagnostics.md` to the tables of codes.

use super::{
    Code, core_codes, gateway_codes, plugin_codes, provider_codes, registry_codes, runner_codes,
    server_codes, vendor_codes, workspace_codes,
};
use crate::base::testing::repo;

const INTRODUCTION: &str = "# Diagnostic codes

Every diagnostic and every error has one of these codes, and a hint. Codes are stable; messages may
change. `--strict` fails on the severities `warning` and `error`, and never on `info`.

This page is written from the tables in `host/src/base/diagnostic/`: after a change there, run
`UPDATE_DOCS=1 cargo test --workspace diagnostics_page`.
";

fn code_reference() -> String {
    let areas = [
        ("Input, rendering and merging", core_codes::ALL),
        ("Plugins", plugin_codes::ALL),
        ("Building and validating plugins", vendor_codes::ALL),
        ("Workspace and skills", workspace_codes::ALL),
        ("Provider requests and caching", provider_codes::ALL),
        ("Trust and the service", server_codes::ALL),
        ("Registries", registry_codes::ALL),
        ("The gateway", gateway_codes::ALL),
        ("Stages", runner_codes::ALL),
    ];
    let mut page = String::new();
    for (title, codes) in areas {
        page += &format!("\n## {title}\n\n| code | meaning | what to do |\n|---|---|---|\n");
        for Code(code) in codes {
            page += &format!("| `{}` | {} | {} |\n", code.name, code.meaning, code.hint);
        }
    }
    page
}

#[test]
fn the_diagnostics_page_lists_every_code() {
    let (page, expected) =
        (repo("docs/diagnostics.md"), format!("{INTRODUCTION}{}", code_reference()));
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&page, &expected).unwrap();
    }
    assert!(
        std::fs::read_to_string(page).unwrap() == expected,
        "docs/diagnostics.md is out of date"
    );
}
