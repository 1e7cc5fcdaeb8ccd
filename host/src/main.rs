fn main() -> std::process::ExitCode {
    sakeeper::cli::main()
}
