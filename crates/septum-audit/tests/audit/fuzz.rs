//! Seeded mutations of a good log. `SEPTUM_FUZZ_ROUNDS` asks for more than the default.

use crate::*;

const PIECES: [&[u8]; 10] = [
    b"\n",
    b"\"",
    b"\\",
    b"}",
    b"[[[[",
    b"\0",
    b"\xff",
    b"\\ud800",
    b"99999999999999999999",
    br#","checkpoint":"final""#,
];

fn mutate(bytes: &mut Vec<u8>, random: &mut fastrand::Rng) {
    let at = random.usize(..bytes.len());
    let end = (at + random.usize(1..200)).min(bytes.len());
    match random.u8(..5) {
        0 => bytes[at] ^= 1 << random.u8(..8),
        1 => bytes.truncate(at.max(1)),
        2 => drop(bytes.splice(at..end, *b"0")),
        3 => drop(bytes.splice(at..at, bytes[at..end].to_vec())),
        _ => drop(bytes.splice(at..at, PIECES[random.usize(..PIECES.len())].to_vec())),
    }
}

#[test]
fn no_mutation_passes_or_panics_and_the_first_changed_line_is_named() {
    let home = Home::new();
    let log = home.write(2, Options::default());
    let detail = Some(serde_json::json!({ "args": ["é", "\n"], "n": 1 }));
    log.append(&Event { kind: Kind::Start, detail, ..exec("sh") }).unwrap();
    log.finish().unwrap();
    let (good, anchors) = (fs::read(&home.path).unwrap(), &home.ledger.read().unwrap().runs[RUN]);

    let rounds = std::env::var("SEPTUM_FUZZ_ROUNDS").map_or(400, |text| text.parse().unwrap());
    for seed in 0..rounds {
        let (mut bytes, mut random) = (good.clone(), fastrand::Rng::with_seed(seed));
        (0..random.u8(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        for line in bytes.split(|byte| *byte == b'\n') {
            if let Ok(record) = Record::parse(line) {
                // An error is a fair answer here; a panic is not.
                let _ = Otlp::new(std::io::sink()).add(&record, line);
            }
        }
        if bytes == good {
            continue;
        }
        fs::write(&home.path, &bytes).unwrap();
        let same = good.iter().zip(&bytes).take_while(|(a, b)| a == b).count();
        let changed = 1 + good[..same].iter().filter(|byte| **byte == b'\n').count() as u64;
        let report = verify(&home.path, Trust::Secret(home.ledger.key()), anchors).unwrap();
        assert_eq!(report.fault.map(|fault| fault.record), Some(changed), "seed {seed}");
    }
}

#[test]
fn a_line_without_end_is_refused_in_bounded_memory() {
    let home = Home::finished();
    fs::File::options().write(true).open(&home.path).unwrap().set_len(1 << 40).unwrap();
    assert_eq!(blamed(home.verify()), (11, 11));
    home.reopen().append(&exec("later")).unwrap();
}
