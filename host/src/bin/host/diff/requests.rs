//! `host diff` on requests.

pub fn run(_: &super::Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("comparing requests is not built yet")
}
