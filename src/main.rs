fn main() -> std::process::ExitCode {
    wattsched::run()
}
