/// The server's heap holds millions of small, changing objects. There, glibc's allocator spent more
/// time sorting free chunks during a Score call than the call took.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wattsched::run()
}
