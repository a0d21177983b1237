//! Fingerprints as they are typed, pasted and mistyped.

use septum_taxonomy::{Card, Fingerprint};

#[test]
fn every_spelling_gives_the_same_fingerprint() {
    for text in [
        "4/4/4/0/2/-/2",
        "L1:4/L2:4/L3:4/L4:0/L5:2/L6:-/L7:2",
        "l1:4/l2:4/l3:4/l4:0/l5:2/l6:~/l7:2",
        " 4 / 4 / 4 / 0 / 2 / — / 2 \r\n",
        "L1: 4 / L2: 4 / L3: 4 / L4: 0 / L5: 2 / L6: – / L7: 2",
        "L7:2/L6:−/L5:2/L4:0/L3:4/L2:4/L1:4",
        "4.1/4.2/4.1/0.0/2.2/--/2.2",
        "**`4/4/4/0/2/-/2`**",
        "| 4.1 | 4.2 | 4.1 | 0.0 | 2.2 | — | 2.2 |",
        "4,4,4,0,2,null,2",
        "\u{feff}4\t4\u{a0}4 0 2 ‑ 2",
    ] {
        let fingerprint: Fingerprint =
            text.parse().unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(fingerprint.to_string(), "4/4/4/0/2/-/2", "{text:?}");
        assert_eq!(fingerprint.full(), "L1:4/L2:4/L3:4/L4:0/L5:2/L6:-/L7:2");
    }
}

#[test]
fn cells_keep_their_granularity() {
    let card = Card::parse("4.1/3/2.3/0.0/2.2/-/2.2").unwrap();
    assert_eq!(
        card.layers.map(|cell| cell.to_string()),
        ["4.1", "3", "2.3", "0.0", "2.2", "-", "2.2"]
    );
}

#[test]
fn a_bad_fingerprint_names_the_position() {
    for (text, message) in [
        ("", "position 1 is missing"),
        ("4/4/4/0/2/-", "position 7 is missing"),
        ("4/4/4/0/2/-/2/1", "position 8 is one too many"),
        ("4/4/5/0/2/-/2", "position 3 (L3): \"5\" is not a strength"),
        ("4/4/4//2/-/2", "position 4 (L4): \"\" is not a strength"),
        ("4/4/4/-1/2/-/2", "position 4 (L4): \"-1\" is not a strength"),
        ("4/4 4/4/0/2/-/2", "position 2 (L2): \"4 4\" is not a strength"),
        ("4/4.4/4/0/2/-/2", "position 2 (L2): \"4\" is not a granularity"),
        ("L1:4/L8:4/L3:4/L4:0/L5:2/L6:-/L7:2", "position 2: \"L8\" is not a layer"),
        ("L1:4/L1:4/L3:4/L4:0/L5:2/L6:-/L7:2", "position 2: L1 is given twice"),
        ("4/4/4/0/2/\x1b[2J/2", "position 6 (L6): \"\\u{1b}[2J\""),
    ] {
        let error = text.parse::<Fingerprint>().unwrap_err().to_string();
        assert!(error.starts_with(message), "{text:?}: {error}");
    }
}

#[test]
fn mangled_text_is_refused_or_round_trips() {
    let alphabet: Vec<char> = "0123459/.:-—~Ll ,|é\0".chars().collect();
    let mut seed = 1u64;
    let mut below = |bound: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % bound
    };
    let mut accepted = 0;
    for _ in 0..20_000 {
        let mut text: Vec<char> = "L1:4/4.2/l3:4/0/2/—/2".chars().collect();
        for _ in 0..=below(3) {
            let at = below(text.len());
            text.splice(at..at + below(2), (below(4) > 0).then(|| alphabet[below(alphabet.len())]));
        }
        if let Ok(fingerprint) = String::from_iter(text).parse::<Fingerprint>() {
            assert_eq!(fingerprint.to_string().parse(), Ok(fingerprint));
            assert_eq!(fingerprint.full().parse(), Ok(fingerprint));
            accepted += 1;
        }
    }
    assert!((100..19_000).contains(&accepted), "{accepted}");
}

#[test]
fn a_dash_in_a_requirement_asks_for_nothing() {
    let has: Fingerprint = "3/-/4/1/3/-/3".parse().unwrap();
    let short = |required: &str| {
        has.shortfalls(required.parse().unwrap())
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
    };
    assert!(short("3/0/-/1/2/-/3").is_empty());
    assert_eq!(short("3/2/4/2/3/-/3"), ["L2 Resources is -, needs 2", "L4 Network is 1, needs 2"]);
}
