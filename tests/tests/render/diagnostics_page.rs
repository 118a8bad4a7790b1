use prompt_host::internal::code_reference;
use prompt_host_tests::repo;

const INTRODUCTION: &str = "# Diagnostic codes

Every diagnostic and every error has one of these codes, and a hint. Codes are stable; messages may
change. `--strict` fails on the severities `warning` and `error`, and never on `info`.

This page is written from the tables in `host/src/diagnostic/`: after a change there, run
`UPDATE_DOCS=1 cargo test --workspace diagnostics_page`.
";

#[test]
fn lists_every_code() {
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
