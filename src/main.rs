/// The server's heap holds millions of small, changing objects. There, glibc's allocator takes two
/// fifths of the request threads' time, mostly to sort free chunks.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wattsched::run()
}
