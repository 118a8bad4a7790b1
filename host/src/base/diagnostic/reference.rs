//! Holds `docs/diagnostics.md` to the tables of codes.

use super::{
    Code, core_codes, gateway_codes, plugin_codes, provider_codes, registry_codes, runner_codes,
    server_codes, vendor_codes, workspace_codes,
};
use crate::base::testing::repo;

const INTRODUCTION: &str = "# Diagnostic codes

Every error, warning and note has a code, a message and a hint. This page lists the codes, so that you can look one up
or match it in a script. In this example the code is `file-missing`:

```console
$ host render --model gpt-5.4 --workspace notes  # exits with 1
error[file-missing]: cannot load the workspace: the directory \"notes\" does not exist
  hint: specify a directory that this user can read; paths in host.toml are relative to that file
```

Codes are stable, but messages and hints may change. The severity is `error`, `warning` or `info`, and `--strict` fails
on the first two.

This page is generated from the tables in `host/src/base/diagnostic/`: after a change there, run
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
