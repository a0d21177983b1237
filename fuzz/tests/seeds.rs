//! Every seed, and so everything that fuzzing has found, passes its target.
#![allow(clippy::unwrap_used)]

use std::{fs, panic};

#[test]
fn every_seed_passes() {
    let (mut passed, mut failed) = (0, Vec::new());
    for seeds in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/seeds")).unwrap().flatten() {
        let target = septum_fuzz::target(seeds.file_name().to_str().unwrap()).unwrap();
        for seed in fs::read_dir(seeds.path()).unwrap().flatten() {
            match panic::catch_unwind(|| target(&fs::read(seed.path()).unwrap())) {
                Ok(()) => passed += 1,
                Err(_) => failed.push(seed.path()),
            }
        }
    }
    assert!(failed.is_empty() && passed > 0, "{failed:#?}");
}
