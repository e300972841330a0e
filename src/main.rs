/// glibc's allocator keeps what an install has freed, which would leave the controller large at rest.
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

/// jemalloc's options: freed memory goes back to the system after half a second rather than ten, from a single arena.
#[expect(unsafe_code, reason = "jemalloc reads this symbol, as a C string, and no other way works for `cargo install`")]
#[unsafe(export_name = "_rjem_malloc_conf")]
static ALLOCATOR_OPTIONS: &[u8; 72] = b"narenas:1,dirty_decay_ms:500,muzzy_decay_ms:0,tcache_max:4096,thp:never\0";

fn main() -> std::process::ExitCode {
    windlass::main()
}
