//! The `gradiance` command.

fn main() -> std::process::ExitCode {
    gradiance_cli::commands::main()
}
