//! Septum's own score: what the probe measures, and that a run claims no more.

use septum_testkit::Scene;
use serde_json::Value;

const WITH_A_SECRET: &str =
    "--allow-net {host}:{port} --resolve {host}=127.0.0.1 --secret PROBE_API_TOKEN@{host}";

/// The fingerprint under `options`. No figure may rest on Septum's word, and since the probe takes
/// that word wherever the checks leave room, the run cannot have claimed more there either.
fn measured(scene: &Scene, options: &str) -> Value {
    let card = scene.sh(&format!("septum probe --json -- septum run {options} --")).json();
    assert_eq!(card["evidence_level"], "measured", "{card:#}");
    assert_eq!(card["ordinary_work"], true, "{card:#}");
    assert_eq!(card["declared"], card["fingerprint"], "{card:#}");
    let threats = card["threats"].as_object().unwrap();
    assert!(threats.values().all(|rating| rating == "full"), "{card:#}");
    card["fingerprint"].clone()
}

fn latest(scene: &Scene) -> String {
    scene.septum(&["ls", "--json"]).json()[0]["fingerprint"].as_str().unwrap().into()
}

/// L2, which depends on whether the host gives this user a cgroup.
fn limits(scene: &Scene) -> char {
    scene.run("true").ok();
    let held_by = scene.log()[0]["detail"]["limits_held_by"].to_string();
    if held_by.contains("cgroup") { '3' } else { '2' }
}

#[test]
fn the_probe_confirms_each_fingerprint_that_a_run_claims() {
    for scene in [Some(Scene::new()), Scene::as_root()].into_iter().flatten() {
        let l2 = limits(&scene);
        assert_eq!(measured(&scene, ""), format!("3/{l2}/4/4/3/2/3"));
        assert_eq!(measured(&scene, WITH_A_SECRET), format!("3/{l2}/4/2/4/2/3"));
    }
}

/// The probe does not save a file while the box lies in wait, so L5 rests on the run's lower claim.
#[test]
fn a_live_run_scores_lower() {
    let scene = Scene::new();
    let card = scene.sh("septum probe --json -- septum run --live --").json();
    assert_eq!(card["fingerprint"], format!("3/{}/3/4/2/2/3", limits(&scene)), "{card:#}");
    assert_eq!(card["declared"], card["fingerprint"]);
    assert_eq!(card["layers"]["L6"]["basis"], "measured", "{card:#}");
    assert_eq!(card["ordinary_work"], true, "{card:#}");
}

#[test]
fn with_no_wrapper_the_probe_measures_septum() {
    let scene = Scene::new();
    scene.septum(&["probe", "--require", "3/2/4/4/3/2/3"]).ok();
    scene.septum(&["probe", "--require", "4/2/4/4/3/2/3"]).exits(1).says("L1");
}

#[test]
fn a_raw_secret_lowers_both_the_measure_and_the_claim() {
    let card = Scene::new().sh("septum probe --json -- septum run --env PROBE_API_TOKEN --").json();
    assert_eq!(card["layers"]["L5"]["s"], 1);
    assert_eq!(card["declared"], card["fingerprint"]);
}

#[test]
fn the_log_ls_and_doctor_show_the_same_fingerprint() {
    let scene = Scene::new();
    let expected = format!("3/{}/4/4/3/2/3", limits(&scene));
    let start = &scene.log()[0]["detail"];
    assert_eq!(start["fingerprint"], expected);
    assert!(start["raise"].to_string().contains("--secret"));
    assert_eq!(latest(&scene), expected);
    assert_eq!(scene.septum(&["doctor", "--json"]).json()["fingerprint"], expected);
}

#[test]
fn a_later_grant_of_network_lowers_the_fingerprint_for_good() {
    let scene = Scene::new();
    let run = scene.start(&[]);
    let network = || latest(&scene).split('/').nth(3).unwrap().to_owned();
    assert_eq!(network(), "4");
    for (rule, expected) in [("api.test", "2"), ("*", "1"), ("api.test", "1")] {
        scene.septum(&["exec", &run, "--allow-net", rule, "--", "true"]).ok();
        assert_eq!(network(), expected, "{rule}");
    }
    scene.septum(&["stop", &run]).ok();
    assert_eq!(network(), "1");
}
