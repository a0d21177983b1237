//! Link options that shorten the start of a process. They are here so that `cargo install` has them.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=start.ld");
    let is = |name, value| var(name).unwrap_or_default() == value;
    if !is("CARGO_CFG_TARGET_ENV", "gnu") {
        return;
    }
    // Relocating the program's own tables would take a tenth of a whole run. Libraries, heap and
    // stacks still lie at random addresses.
    println!("cargo::rustc-link-arg-bins=-no-pie");
    // Two shared libraries fewer to load.
    println!("cargo::rustc-link-lib=static:+whole-archive,-bundle=gcc_eh");
    println!("cargo::rustc-link-arg-bins=-Wl,--defsym=pow=septum_pow");
    println!("cargo::rustc-link-arg-bins=-Wl,--defsym=pthread_getattr_np=septum_no_stack_bounds");
    // A linker that the user has chosen, such as mold, may not know `INSERT`.
    if is("PROFILE", "release") && is("RUSTC_LINKER", "") && is("CARGO_ENCODED_RUSTFLAGS", "") {
        println!("cargo::rustc-link-arg-bins=-T{}/start.ld", env!("CARGO_MANIFEST_DIR"));
    }
}
