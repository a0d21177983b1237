//! Fingerprints and score cards.

use septum_taxonomy::{Card, Fingerprint, read_cards, report, write_cards};

pub fn cards(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    if let Ok(fingerprint) = text.parse::<Fingerprint>() {
        for form in [fingerprint.to_string(), fingerprint.full()] {
            assert_eq!(form.parse::<Fingerprint>().unwrap(), fingerprint);
        }
        assert_eq!(Card::parse(&text).unwrap().fingerprint(), fingerprint);
    }
    let Ok(cards) = read_cards(&text) else { return };
    assert_eq!(read_cards(&write_cards(&cards).unwrap()).unwrap(), cards);
    Card::compose(&cards.iter().collect::<Vec<_>>()).coverage();
    for page in [report::html(&cards), report::svg(&cards)] {
        assert!(!page.contains("<mark"), "a card's text became an element");
    }
}
