//! The threat rules and composition, against tables that share nothing with the crate.

use septum_taxonomy::{
    Card, Coverage, Fingerprint, Pattern, Rating, Strength, Threat, Warning, find, published,
};

/// Fingerprint number `n` of 6^7, and its figures with a dash as 0.
fn nth(n: u32) -> (Fingerprint, [u32; 7]) {
    let digits: [u32; 7] = std::array::from_fn(|i| n / 6u32.pow(i as u32) % 6);
    (
        Fingerprint(digits.map(|digit| Strength::ALL.get(digit as usize).copied())),
        digits.map(|digit| digit % 5),
    )
}

fn letter(rating: Rating) -> u8 {
    rating.name().as_bytes()[0]
}

#[test]
fn every_fingerprint_is_rated_as_the_table_says() {
    // Indexed by one bit per layer: does it reach 2?
    const OF_TWO: &[u8] = b"nppf";
    const OF_THREE: &[u8] = b"nppppppf";
    // Rows are the local half's two bits, columns the remote half's.
    const T3: [&[u8]; 4] = [b"nnnn", b"nppp", b"nppp", b"nppf"];
    // Rows are L1 from 0 to 4; columns are L2 below 2, and from 2.
    const T6: [&[u8]; 5] = [b"np", b"np", b"pp", b"pf", b"pf"];

    for n in 0..6u32.pow(7) {
        let (fingerprint, figures) = nth(n);
        let bits = |layers: &[usize]| {
            layers.iter().fold(0, |bits, layer| bits * 2 + usize::from(figures[layer - 1] >= 2))
        };
        let mut expected = [
            OF_THREE[bits(&[3, 4, 5])],
            OF_THREE[bits(&[3, 4, 7])],
            T3[bits(&[1, 3])][bits(&[4, 6])],
            OF_TWO[bits(&[4, 1])],
            OF_THREE[bits(&[1, 3, 6])],
            T6[figures[0] as usize][bits(&[2])],
            OF_TWO[bits(&[2, 1])],
        ];
        let coverage = fingerprint.coverage();
        assert_eq!(
            Threat::ALL.map(|threat| letter(coverage.of(threat))),
            expected,
            "{fingerprint}"
        );
        assert_eq!(
            [coverage.local, coverage.remote].map(letter),
            [OF_TWO[bits(&[1, 3])], OF_TWO[bits(&[4, 6])]]
        );

        if figures[0] == 4 {
            expected[4] = b'f';
        }
        let ephemeral = Coverage::new(fingerprint, true);
        assert_eq!(
            Threat::ALL.map(|threat| letter(ephemeral.of(threat))),
            expected,
            "ephemeral {fingerprint}"
        );
    }
}

#[test]
fn composition_is_commutative_associative_and_idempotent() {
    let all = 6u64.pow(7);
    for n in 0..all {
        // Every fingerprint, each with two partners scattered over the whole range.
        let [a, b, c] =
            [n, n * 100_003 + n / 7, n * 7919 + n / 41].map(|n| nth((n % all) as u32).0);
        assert_eq!(a.compose(b), b.compose(a));
        assert_eq!(a.compose(b).compose(c), a.compose(b.compose(c)));
        assert_eq!(a.compose(a), a);
        assert_eq!(a.compose(Fingerprint::default()), a);
    }
}

#[test]
fn composition_takes_the_maximum_and_keeps_only_double_dashes() {
    for [a, b, stack] in [
        ["4/4/4/2/1/-/1", "2/0/2/2/2/2/2", "4/4/4/2/2/2/2"],
        ["3/-/3/3/1/2/2", "3/-/3/3/3/3/3", "3/-/3/3/3/3/3"],
        ["-/0/-/0/1/4/-", "0/-/-/0/-/3/1", "0/0/-/0/1/4/1"],
    ] {
        let [a, b] = [a, b].map(|text| Card::parse(text).unwrap());
        assert_eq!(Card::compose(&[&a, &b]).fingerprint().to_string(), stack);
    }
}

#[test]
fn only_an_ephemeral_machine_makes_a_stack_ephemeral() {
    let card = |text, ephemeral| Card { ephemeral, ..Card::parse(text).unwrap() };
    let t5 = |a, b| Card::compose(&[&a, &b]).coverage().of(Threat::Persistence);
    assert_eq!(t5(card("4/0/0/0/0/0/0", true), card("2/0/0/0/0/0/0", false)), Rating::Full);
    assert_eq!(t5(card("4/0/0/0/0/0/0", false), card("2/0/0/0/0/0/0", true)), Rating::Partial);
}

/// The threat matrix that the taxonomy's contributors published beside the scores (commit 75d13ea).
#[test]
fn ratings_match_the_published_matrix() {
    let cards = published();
    let matrix = [
        ("Blaxel", "◐ ◐ L●/R○ ◐ ◐ ● ●"),
        ("Claude Code (local)", "◐ ● L●/R◐ ● ◐ ◐ ◐"),
        ("Claude Code (web)", "● ● L●/R◐ ● ◐ ◐ ◐"),
        ("Cloudflare Workers", "● ● L●/R● ● ● ◐ ●"),
        ("Codex CLI (agent phase)", "● ● L●/R◐ ● ◐ ◐ ◐"),
        ("Copilot coding agent", "● ● L●/R● ● ● ● ●"),
        ("Cursor (sandboxed)", "◐ ◐ L●/R◐ ● ◐ ◐ ◐"),
        ("Daytona", "◐ ● L●/R◐ ● ◐ ◐ ●"),
        ("Deno Deploy", "● ● L●/R● ● ● ● ●"),
        ("Deno Sandbox", "● ● L●/R◐ ● ◐ ● ●"),
        ("Devin", "◐ ◐ L●/R○ ◐ ◐ ● ●"),
        ("Docker Sandbox", "● ◐ L●/R◐ ● ◐ ● ●"),
        ("E2B", "◐ ◐ L●/R◐ ● ◐ ● ●"),
        ("Fly.io Sprites", "◐ ◐ L●/R◐ ● ◐ ● ●"),
        ("Google Agent Sandbox", "● ● L●/R● ● ● ● ●"),
        ("just-bash", "● ◐ L◐/R◐ ◐ ◐ ○ ○"),
        ("Modal", "◐ ● L●/R◐ ● ◐ ● ●"),
        ("nono", "● ● L●/R● ● ● ◐ ◐"),
        ("NVIDIA OpenShell", "● ● L●/R● ● ● ◐ ●"),
        ("Ona", "● ● L●/R◐ ● ◐ ● ●"),
        ("packnplay", "◐ ◐ L●/R○ ◐ ◐ ◐ ◐"),
        ("Pydantic Monty", "● ◐ L●/R◐ ● ◐ ● ●"),
        ("Replit", "● ● L●/R◐ ● ◐ ◐ ●"),
        ("Stakpak Warden", "● ● L●/R● ● ● ◐ ◐"),
        ("StrongDM Leash", "◐ ● L●/R● ● ● ◐ ◐"),
        ("Unikraft Cloud", "◐ ◐ L●/R○ ◐ ◐ ● ●"),
        ("Vercel Sandbox", "● ● L●/R◐ ● ◐ ● ●"),
    ];
    assert_eq!(matrix.len(), cards.len());
    for (name, row) in matrix {
        let coverage = find(&cards, name).unwrap().coverage();
        assert_eq!(Threat::ALL.map(|threat| coverage.symbol(threat)).join(" "), row, "{name}");
    }
}

#[test]
fn a_strong_box_with_a_weak_side_is_warned_of() {
    let warnings = |text: &str| Warning::of(text.parse().unwrap());
    assert_eq!(warnings("4/4/4/0/1/-/2"), Warning::ALL);
    assert_eq!(warnings("3/4/4/-/2/-/2"), [Warning::OpenNetwork]);
    assert_eq!(warnings("4/4/4/2/1/-/1"), [Warning::RawCredentials]);
    assert_eq!(warnings("4/4/4/2/2/-/1"), []);
    assert_eq!(warnings("2/0/2/0/1/0/0"), []);
}

#[test]
fn known_patterns_are_named_in_either_order() {
    let cards = published();
    for (a, b, pattern) in [
        ("E2B", "Warden", Some(Pattern::PlatformAndPolicy)),
        ("nono", "Leash", Some(Pattern::WrapperAndSidecar)),
        ("Claude Code (local)", "E2B", Some(Pattern::CloudFallback)),
        ("Google", "Leash", Some(Pattern::Kubernetes)),
        ("E2B", "Modal", None),
    ] {
        let [a, b] = [a, b].map(|name| find(&cards, name).unwrap());
        assert_eq!(
            [Pattern::of(&[a, b]), Pattern::of(&[b, a])],
            [pattern; 2],
            "{} + {}",
            a.name,
            b.name
        );
    }
}
