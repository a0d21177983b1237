//! libFuzzer, on the target that `SEPTUM_FUZZ_TARGET` names.
#![no_main]

use std::sync::LazyLock;

static TARGET: LazyLock<septum_fuzz::Target> = LazyLock::new(|| {
    let name = std::env::var("SEPTUM_FUZZ_TARGET").unwrap_or_default();
    septum_fuzz::target(&name).expect("SEPTUM_FUZZ_TARGET names a directory of fuzz/seeds")
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));
