//! Link options that shorten the start of a process. They are here so that `cargo install` has them.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|libc| libc == "gnu") {
        // Relocating the program's own tables would take a tenth of a whole run. Libraries, heap
        // and stacks still lie at random addresses.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // One shared library fewer to load.
        println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    }
}
