use std::path::Path;
use std::time::Duration;

use septum_project::{ShimKind, Survey};

use crate::{World, names};

/// The secret-bearing files, none of which may show the canary.
#[track_caller]
fn secrets(survey: &Survey) -> Vec<&str> {
    assert!(!serde_json::to_string(survey).unwrap().contains("CANARY"));
    names(survey.secrets.iter().map(|secret| &secret.path))
}

/// Lets the directories' times settle, and has a survey write the index.
fn warm(world: &World, hide: &[&str]) {
    world.sh("mkdir filler; cd filler; seq 40 | xargs touch");
    std::thread::sleep(Duration::from_millis(60));
    world.survey_of(&world.root, hide);
    world.sh("ls ../../state/*.index");
}

#[test]
fn untracked_secrets_are_found_and_tracked_files_stay() {
    let world = World::repository(
        "put .env.test A=public; put fixtures/test.key public; put .env.defaults A=old; git add .; git commit -qm two
         put .env.test A=edited; put .env A=CANARY; put a/b/.ENV.local A=CANARY; put prod.env A=CANARY
         put node_modules/x/.env A=CANARY; put node_modules/x/test.key published; put harmless/.env PORT=80
         put id_ed25519 CANARY; put id_ed25519.pub public; put .npmrc _authToken=CANARY; put venv/.env/bin/x A=b
         git remote add origin https://u:CANARY@h.test/r; git branch a.key; mkfifo .env.fifo
         git init -q inner; put inner/.env A=CANARY; git -C inner config http.extraHeader 'X: CANARY'",
    );
    let expected = [
        ".env",
        ".git/config",
        ".npmrc",
        "a/b/.ENV.local",
        "id_ed25519",
        "inner/.env",
        "inner/.git/config",
        "node_modules/x/.env",
        "prod.env",
    ];
    assert_eq!(secrets(&world.survey()), expected);
    assert_eq!(secrets(&world.survey()), expected);
}

#[test]
fn a_git_directory_outside_the_project_gets_stand_ins_too() {
    let world = World::repository(
        "git remote add origin https://CANARY@h.test/r; git worktree add -q ../fix",
    );
    assert_eq!(secrets(&world.survey_of(&world.root.join(".git"), &[])), ["config"]);
}

#[test]
fn links_lead_to_secrets_inside_the_tree_only() {
    let world = World::repository(
        "put conf/values A=CANARY; ln -s conf/values .env; put ../outside A=CANARY; ln -s ../outside .env.local
         put local.inc '[github]\\ntoken = CANARY'; git config include.path ../local.inc",
    );
    assert_eq!(secrets(&world.survey()), ["conf/values", "local.inc"]);
    world.sh("rm .env; git config --unset include.path");
    assert_eq!(
        secrets(&world.survey()),
        ["conf/values", "local.inc"],
        "dropping the link does not expose its target"
    );
}

#[test]
fn no_change_to_git_exposes_a_secret_to_the_next_run() {
    let forge =
        "git update-index --add --cacheinfo 100644,$(echo A=guess | git hash-object -w --stdin)";
    for attack in [
        &format!("{forge},sub/.env; {forge},sub/.env.example; git commit -qm two"),
        "git add -N sub",
        "put .gitignore '!.env*'",
        &format!("git init -q sub; cd sub; {forge},.env"),
        "put sub/HEAD x; put sub/commondir x; put HEAD x",
        "echo junk > .git/index",
    ] {
        let world = World::repository("put sub/.env A=CANARY; put sub/.env.example A=CANARY");
        world.survey();
        world.sh(attack);
        assert_eq!(secrets(&world.survey()), ["sub/.env", "sub/.env.example"], "{attack}");
    }
}

#[test]
fn committed_stand_ins_expose_nothing_even_with_the_state_lost() {
    let world = World::repository("put .env A=CANARY");
    std::fs::write(world.root.join(".env"), &world.survey().secrets[0].shown).unwrap();
    world.sh("git add .env; git commit -qm two; put .env A=CANARY; rm -r ../../state");
    assert_eq!(secrets(&world.survey()), [".env"]);
}

#[test]
fn a_placeholder_that_a_run_committed_does_not_cover_for_a_later_value() {
    let world = World::repository("");
    world.survey();
    world.sh("put .env 'A=fill-me\\nB=public'; git add .env; git commit -qm two");
    assert_eq!(secrets(&world.survey()), [""; 0]);
    world.sh("put .env 'A=CANARY\\nB=public'");
    let survey = world.survey();
    assert_eq!(secrets(&survey), [".env"]);
    assert!(survey.secrets[0].shown.ends_with(b"\nB=public\n"));
}

#[test]
fn a_file_that_git_stops_tracking_gets_stand_ins() {
    for untrack in
        ["git rm -q --cached .env", "git update-index --assume-unchanged .env", "rm -rf .git"]
    {
        let world = World::repository("put .env A=CANARY; git add .env");
        warm(&world, &[]);
        assert_eq!(secrets(&world.survey()), [""; 0]);
        world.sh(untrack);
        assert_eq!(secrets(&world.survey()), [".env"], "{untrack}");
    }
}

#[test]
fn a_warm_index_misses_nothing() {
    let world =
        World::new("mkdir -p a/b/c d/e; put harmless/.env PORT=1; put ../moved/e/.env A=CANARY");
    warm(&world, &[]);
    world.sh("touch -r a/b/c ../time; put a/b/c/.env A=CANARY; touch -r ../time a/b/c
         echo A=CANARY >> harmless/.env; rm -r d; mv ../moved d");
    assert_eq!(secrets(&world.survey()), ["a/b/c/.env", "d/e/.env", "harmless/.env"]);
    assert_eq!(names(&world.survey_of(&world.root, &["filler/7"]).hidden), ["filler/7"]);
}

#[test]
fn a_tree_that_threads_share_is_surveyed_whole_and_in_order() {
    let world = World::new(
        "for top in a b c d; do mkdir $top; seq -f $top/%g 400 | xargs mkdir; done
         put a/1/.env A=CANARY; put b/400/.env A=CANARY; put c/7/septum.toml x; put d/99/septum.toml x",
    );
    warm(&world, &[]);
    world.sh("put c/200/.env A=CANARY; put d/400/.env A=CANARY; put a/5/septum.toml x");
    let survey = world.survey();
    assert_eq!(secrets(&survey), ["a/1/.env", "b/400/.env", "c/200/.env", "d/400/.env"]);
    assert_eq!(names(&survey.settings), ["a/5/septum.toml", "c/7/septum.toml", "d/99/septum.toml"]);
}

#[test]
fn a_damaged_index_is_not_believed() {
    let world = World::new("put a/.env A=CANARY");
    warm(&world, &[]);
    world.sh("sed -i 's/[.]env/.xyz/' ../../state/*.index; rm ../../state/*.known");
    assert_eq!(secrets(&world.survey()), ["a/.env"]);
}

#[test]
fn an_unknown_version_of_the_memory_is_an_error() {
    let world = World::new("put .env A=CANARY");
    world.survey();
    world.sh("sed -i 's/\"version\":1/\"version\":9/' ../../state/*.known");
    let options = septum_project::SurveyOptions {
        state_dir: &world.state,
        hide: &Default::default(),
        owner: (0, 0),
    };
    assert!(
        septum_project::survey(&world.root, &options)
            .unwrap_err()
            .to_string()
            .contains("format version 9")
    );
}

#[test]
fn hidden_entries_and_their_shims() {
    let world = World::new(
        "put secrets/a/.env A=CANARY; put secrets-not/x x; put d/e/x.db x; put d/.env A=CANARY; chmod 750 d; chmod 600 d/.env
         put real x; ln -s real link.db",
    );
    let survey = world.survey_of(&world.root, &["secrets/**", "*.db"]);
    assert_eq!(names(&survey.hidden), ["d/e/x.db", "link.db", "real", "secrets"]);
    assert!(
        survey.is_hidden(Path::new("secrets/a/b")) && !survey.is_hidden(Path::new("secrets-not/x"))
    );
    let shims = survey.shims().unwrap();
    assert_eq!(
        names(shims.iter().map(|shim| &shim.path)),
        ["d", "d/.env", "d/e", "d/e/x.db", "link.db", "real", "secrets"]
    );
    assert!(matches!(shims[0].kind, ShimKind::Dir { mode: 0o750, .. }));
    assert!(
        matches!(&shims[1].kind, ShimKind::File { mode: 0o600, bytes, .. } if bytes.starts_with(b"A=septum-standin-"))
    );
}

#[test]
fn what_cannot_be_searched_is_hidden() {
    let world = World::new(
        "put shut/.env A=CANARY; put blind/.env A=CANARY; put .env A=CANARY; chmod 0 shut .env; chmod 100 blind
         truncate -s 5M .env.huge talk.key; put $(printf 'd/%.0s' $(seq 402)).env A=CANARY",
    );
    // Root reads anything, unless its thread gives up the right to.
    let survey = std::thread::scope(|scope| {
        let unprivileged = || {
            let mut sets = rustix::thread::capabilities(None).unwrap();
            sets.effective = rustix::thread::CapabilitySet::empty();
            rustix::thread::set_capabilities(None, sets).unwrap();
            world.survey()
        };
        scope.spawn(unprivileged).join().unwrap()
    });
    world.sh("chmod 700 shut blind");
    assert_eq!(
        names(&survey.hidden),
        [".env", ".env.huge", "blind", &["d"; 401].join("/"), "shut"]
    );
}

#[test]
fn foreign_entries_are_listed_but_never_a_concealed_one() {
    let world = World::new("put d/file x; put d/.env A=CANARY; put d/hidden x");
    let hide = ["hidden".parse().unwrap()].into_iter().collect();
    let options = septum_project::SurveyOptions {
        state_dir: &world.state,
        hide: &hide,
        owner: (54321, 54321),
    };
    assert_eq!(
        names(&septum_project::survey(&world.root, &options).unwrap().foreign),
        ["d", "d/file"]
    );
    assert!(world.survey().foreign.is_empty());
}

#[test]
fn a_survey_with_odd_names_survives_storage() {
    let world = World::new(r#"put "$(printf 'a\377\nb')/.env" A=CANARY"#);
    let survey = world.survey();
    let stored: Survey = serde_json::from_str(&serde_json::to_string(&survey).unwrap()).unwrap();
    let secret = stored.secret(&survey.secrets[0].path).unwrap();
    assert_eq!(
        secret.restore(b"A=CANARY\n", &[&*secret.shown, b"B=2\n"].concat()),
        b"A=CANARY\nB=2\n"
    );
}

#[test]
fn tools_logins_and_private_settings_are_found() {
    let expected = ".claude/settings.local.json .cursor/mcp.json .docker/config.json .kube/config .mcp.json \
        .vault_pass.txt .venv/bin/activate .vscode/launch.json app/secret.yaml prod.tfvars.json terraform.tfstate \
        terraform.tfstate.backup token.json";
    let world = World::repository(&format!(
        r#"for name in {expected}; do put $name '{{"token": "CANARY"}}'; done"#
    ));
    assert_eq!(secrets(&world.survey()).join(" "), expected);
}

#[test]
fn everyday_names_bear_secrets_where_git_is_told_to_ignore_them() {
    let expected = "api_key.txt app/local_settings.py application-local.yml config/database.yml config.json deploy_key \
        docker-compose.override.yml env.local instance/config.py secrets/db wp-config.php";
    let others = "dist/config.json dist/config/config.js requirements.txt token";
    let world = World::repository(&format!(
        r#"for name in {expected} {others} src/config.py; do put $name 'password = "CANARY"'; done
           printf '/%s\n' dist instance secrets {expected} {others} > .gitignore"#
    ));
    assert_eq!(secrets(&world.survey()).join(" "), expected);
    world.sh("rm .gitignore");
    assert_eq!(secrets(&world.survey()).join(" "), expected, "a run can edit the rules");
}

#[test]
fn data_programs_and_build_output_with_telling_names_stay() {
    let world = World::repository(
        r#"printf 'dist/*\ntest_token\ngen-keys\ntokens.txt\nconfig.json\n' > .gitignore
           for name in dist/config.js compose.local.yml tokens.txt; do put $name 'password: "x"'; done
           printf '\177ELF\0' > test_token; put gen-keys '#!/bin/sh'; truncate -s 5M config.json"#,
    );
    let survey = world.survey();
    assert_eq!((secrets(&survey), names(&survey.hidden)), (vec![], vec![]));
}

#[test]
fn the_repositorys_own_exclusions_count_as_ignoring() {
    let world =
        World::repository("put config.yml 'token: CANARY'; put .git/info/exclude config.yml");
    assert_eq!(secrets(&world.survey()), ["config.yml"]);
}
