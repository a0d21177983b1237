//! The built-in cards, and card files.

use septum_taxonomy::{
    Layer, NameError, Tag, find, mechanisms, published, read_cards, write_cards,
};

const CARD: &str = include_str!("card.yaml");

#[test]
fn the_published_products_are_built_in() {
    let cards = published();
    assert_eq!(cards.len(), 27);
    let e2b = find(&cards, "e2b").unwrap();
    assert_eq!(
        e2b.layers.each_ref().map(ToString::to_string).join(" "),
        "4.1 4.2 4.1 2.2 1.1 - 1.1"
    );
    assert_eq!(e2b.portability, [Tag::Cloud, Tag::Kvm]);
    assert_eq!(e2b.last_reviewed.as_deref(), Some("2026-04-11"));
    for card in &cards {
        assert_eq!(find(&cards, &card.name), Ok(card));
    }
}

#[test]
fn names_match_by_whole_words_and_never_by_guess() {
    let cards = published();
    assert_eq!(find(&cards, "claude-code-web").unwrap().name, "Claude Code (web)");
    assert_eq!(find(&cards, "leash").unwrap().name, "StrongDM Leash");
    assert!(
        matches!(find(&cards, "deno"), Err(NameError::Ambiguous { candidates, .. }) if candidates.len() == 2)
    );
    for name in ["", "-", "non", "4"] {
        assert_eq!(find(&cards, name), Err(NameError::Unknown(name.into())));
    }
}

#[test]
fn every_layer_has_mechanisms_from_zero_up() {
    let all = mechanisms();
    for layer in Layer::ALL {
        let strengths: Vec<_> =
            all.iter().filter(|mechanism| mechanism.layer == layer).map(|m| m.strength).collect();
        assert!(
            strengths[0] == "0" && strengths.len() >= 4 && strengths.is_sorted(),
            "{layer}: {strengths:?}"
        );
    }
}

#[test]
fn a_card_file_reads_the_same_however_it_was_saved() {
    let cards = read_cards(CARD).unwrap();
    assert_eq!(cards[0].fingerprint().to_string(), "4/3/4/0/2/-/1");
    assert_eq!(cards[0].cell(Layer::Resources).note, "cgroups");
    for text in [
        format!("\u{feff}{}", CARD.replace('\n', "\r\n")),
        format!("---\n# ours\n{CARD}\n\n"),
        CARD.replace("s: 4", "s: '4'").replace("s: null", "s: —").replace("g: null", "g: ~"),
        CARD.replace("L6:\n      s: null\n      g: null\n      note: ''", "l6: null"),
        CARD.replace("'2026-04-11'", "2026-04-11").replace("cloud-managed", "Cloud"),
    ] {
        assert_eq!(read_cards(&text).unwrap(), cards, "{text}");
    }
}

#[test]
fn written_cards_read_back() {
    let mut cards = [published(), read_cards(CARD).unwrap()].concat();
    cards[0].ephemeral = true;
    assert_eq!(read_cards(&write_cards(&cards).unwrap()).unwrap(), cards);
}

#[test]
fn a_bad_card_names_the_place() {
    for (from, to, message) in [
        ("s: 3", "s: 7", "\"Build farm\", layer L2: `s` is \"7\""),
        ("s: 3", "s: 3.2", "layer L2: `s` is \"3.2\""),
        ("g: 0", "g: 4", "layer L4: `g` is \"4\""),
        ("s: 3", "strength: 3", "L2: missing field `s`"),
        ("L7:", "L8:", "layer L8: not a layer"),
        ("L7:", "L1:", "duplicate entry"),
        ("L7:", "l1:", "given twice"),
        ("    L2:\n      s: 3\n      g: 2\n      note: cgroups\n", "", "layer L2: missing"),
        ("- linux", "- amiga", "\"amiga\" is not a portability tag"),
        ("Build farm", "''", "product 1 has no name"),
        ("products:", "product:", "missing field `products`"),
        (CARD, "products: []", "lists no product"),
        (CARD, "", "lists no product"),
        ("products:", "```yaml\nproducts:", "line 1 is a Markdown fence"),
        ("name: ", "name:\u{a0}", "line 2 has a no-break space"),
        ("  layers:", "\tlayers:", "line 6 is indented with a tab"),
    ] {
        let error = read_cards(&CARD.replace(from, to)).unwrap_err().to_string();
        assert!(error.contains(message), "{to:?}: {error}");
    }
}

#[test]
fn endless_brackets_are_refused_unparsed() {
    let error = read_cards(&format!("products: {}", "[".repeat(2000))).unwrap_err();
    assert!(error.to_string().contains("nested more than 1000 deep"), "{error}");
}
