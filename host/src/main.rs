fn main() -> std::process::ExitCode {
    wmk::run()
}
