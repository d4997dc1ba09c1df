//! The `fdr` binary.

fn main() -> std::process::ExitCode {
    fdr_cli::main()
}
