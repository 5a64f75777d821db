//! The `trimtab` command.

fn main() -> std::process::ExitCode {
    trimtab_cli::main(std::env::args_os().collect(), None)
}
