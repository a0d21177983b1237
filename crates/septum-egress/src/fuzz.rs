//! Seeded mutation, for the tests of parsers that read what the box sends.

/// `count` variants of `sample`, the same on every run.
pub fn mutations(sample: &[u8], count: u64) -> impl Iterator<Item = Vec<u8>> {
    (0..count).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut bytes = sample.to_vec();
        for _ in 0..random.u8(1..4) {
            let Some(at) = random.choice(0..bytes.len()) else { break };
            match random.u8(..6) {
                0 => bytes[at] ^= 1 << random.u8(..8),
                1 => bytes[at] = [0, 1, 0x3f, 0x40, 0xc0, 0xff][random.usize(..6)],
                2 => bytes.insert(at, random.u8(..)),
                3 => drop(bytes.remove(at)),
                4 => bytes.truncate(at),
                _ => bytes[at] = random.u8(..),
            }
        }
        bytes
    })
}
