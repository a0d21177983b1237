//! From the eight answers to products.

use septum_taxonomy::{Answers, Candidate, Credentials, Tag, Trail, published, recommend};

fn easy() -> Answers {
    Answers {
        untrusted_code: false,
        remote_writes: false,
        needs_network: true,
        credentials: Credentials::None,
        unattended: false,
        trail: Trail::None,
        persistent: false,
        available: Vec::new(),
    }
}

fn required(answers: Answers) -> Vec<String> {
    answers
        .requirements()
        .iter()
        .filter(|requirement| !requirement.advised)
        .map(|requirement| requirement.asks())
        .collect()
}

fn names(candidates: &[Candidate]) -> Vec<&str> {
    candidates.iter().map(|candidate| candidate.card.name.as_str()).collect()
}

#[test]
fn each_answer_adds_its_requirement() {
    assert_eq!(required(easy()), ["L1 ≥ 2", "L4 ≥ 2"]);
    assert_eq!(
        required(Answers { untrusted_code: true, needs_network: false, ..easy() }),
        ["L1 ≥ 4", "L4 ≥ 4"]
    );
    let busy = Answers {
        remote_writes: true,
        unattended: true,
        persistent: true,
        trail: Trail::Regulated,
        ..easy()
    };
    assert_eq!(required(busy), ["L1 ≥ 2", "L4 or L6 ≥ 2", "L4 ≥ 2", "L6 ≥ 2", "L7 ≥ 3", "T5 full"]);
    let reader = Answers {
        remote_writes: true,
        credentials: Credentials::ReadOnly,
        trail: Trail::Needed,
        ..easy()
    };
    assert_eq!(required(reader), ["L1 ≥ 2", "L4 ≥ 2", "L5 ≥ 2", "L7 ≥ 2"]);
}

#[test]
fn singles_are_ranked_with_their_reasons() {
    let answers = Answers { untrusted_code: true, unattended: true, ..easy() };
    let found = recommend(&answers, &published());
    assert_eq!(names(&found.singles), ["Google Agent Sandbox", "Copilot coding agent"]);
    assert_eq!(found.singles[0].reasons, ["L1 is 4", "L4 is 3", "L5 is 3", "L7 is 2", "L6 is 2"]);
    assert!(
        names(&found.pairs)
            .iter()
            .all(|name| !name.contains("Google") && !name.contains("Copilot"))
    );
    assert!(found.nearest.is_empty());
}

#[test]
fn pairs_fill_in_where_no_product_is_enough() {
    let available = vec![Tag::Linux, Tag::Docker];
    let answers = Answers { untrusted_code: true, trail: Trail::Regulated, available, ..easy() };
    let found = recommend(&answers, &published());
    assert!(found.singles.is_empty());
    assert_eq!(names(&found.pairs), ["Docker Sandbox + nono", "nono + Pydantic Monty"]);
}

#[test]
fn the_nearest_are_offered_when_nothing_fits() {
    let answers = Answers { trail: Trail::Regulated, available: vec![Tag::Windows], ..easy() };
    let found = recommend(&answers, &published());
    assert!(found.singles.is_empty() && found.pairs.is_empty());
    assert_eq!(found.nearest[0].card.name, "Pydantic Monty");
    assert_eq!(found.nearest[0].unmet[0].asks(), "L7 ≥ 3");
}

#[test]
fn portability_needs_the_system_and_all_the_infrastructure() {
    use Tag::{AnyOs, Cloud, Docker, Kvm, Linux, Mac};
    assert!(Tag::usable(&[Linux, Mac], &[Mac]));
    assert!(!Tag::usable(&[Linux], &[Mac, Docker]));
    assert!(!Tag::usable(&[AnyOs, Docker], &[Linux]));
    assert!(Tag::usable(&[Cloud, Kvm], &[Mac, Cloud]));
    assert!(!Tag::usable(&[Cloud, Kvm], &[Linux, Kvm]));
}
