//! The `host` command.

fn main() -> std::process::ExitCode {
    prompt_host::run_command_line()
}
