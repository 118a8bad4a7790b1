//! `host diff` on plugins.

pub fn run(_: &super::Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("comparing plugins is not built yet")
}
