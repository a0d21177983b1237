//! Projects as people have them, staged and live: nothing leaks, and nothing is held without need.

use septum_testkit::Scene;

use crate::held;

/// In both modes, `work` succeeds, the box finds no canary, and just `expected` is held. `check` then
/// succeeds on the host.
#[track_caller]
fn try_project(setup: &str, work: &str, expected: &[&str], check: &str) {
    let put = "put() { mkdir -p \"$(dirname \"$1\")\"; printf '%b\\n' \"$2\" > \"$1\"; }";
    for mode in ["--staged", "--live"] {
        let scene = Scene::new();
        scene.sh(&format!("{put}; git config --global protocol.file.allow always; {setup}")).ok();
        let canaries = || scene.sh("grep -rac CANARY . | grep -v :0$ | sort").ok().to_owned();
        let before = canaries();
        // Spelt so that the command line does not hold the value.
        let ran = scene.run_with(&[mode], &format!("{put}; {work}; grep -ra C.NARY . || true"));
        assert!(!ran.ok().contains("CANARY"), "{mode}: {ran:?}");
        assert_eq!(held(&scene), expected, "{mode}: {ran:?}");
        assert_eq!(canaries(), before, "{mode}");
        scene.sh(check).ok();
    }
}

const COMMIT: &str = "git add -A; git commit -qm next";
const CLEAN: &str = "git fsck; test -z \"$(git status -s)\"";

#[test]
fn a_monorepo_with_husky_and_dependencies() {
    let install = "put node_modules/a/.vscode/settings.json {}; put node_modules/a/.npmrc x=1
        put node_modules/a/.github/workflows/ci.yml on; put node_modules/a/test/key.pem fixture
        put node_modules/b/.env REDIS_PORT=6379; put node_modules/b/.husky/pre-commit x
        mkdir -p node_modules/.bin; ln -s ../a/cli node_modules/.bin/a; ln -s ../apps/web node_modules/web
        git config core.hooksPath .husky/_; put .husky/_/.gitignore '*'; put .husky/_/pre-commit true; chmod +x .husky/_/*";
    let setup = format!(
        "git init -q; put .gitignore 'node_modules\\n.env\\n.env.local\\n.npmrc'; put .husky/pre-commit true
        put apps/web/.env.example KEY=changeme; put apps/web/src/a.ts a; put .github/workflows/ci.yml on
        {install}; {COMMIT}
        put apps/web/.env.local KEY=CANARY; put .env URL=postgres://u:CANARY@db/x; ln -s ../../.env apps/web/.env
        put .npmrc //registry.example.com/:_authToken=CANARY"
    );
    let work = format!(
        "grep -q changeme apps/web/.env.example; rm -rf node_modules; {install}
        git mv apps/web/src apps/web/lib; echo B=x >> apps/web/.env.example; {COMMIT}"
    );
    try_project(&setup, &work, &[], &format!("{CLEAN}; test -f apps/web/lib/a.ts"));
}

#[test]
fn submodules() {
    let setup = format!(
        "git init -q /$HOME/lib; (cd ~/lib; put .vscode/settings.json {{}}; put .env.test A=public; {COMMIT})
        git init -q; git submodule -q add ~/lib vendor/lib; git submodule -q add ~/lib ext; {COMMIT}
        put ext/.env A=CANARY; echo .env >> .git/modules/ext/info/exclude
        git -C ext remote add fork https://me:CANARY@example.com/r"
    );
    let work = format!(
        "grep -q public ext/.env.test; git submodule -q update --init; git submodule -q foreach 'git checkout -qb fix; touch new; {COMMIT}'; {COMMIT}"
    );
    try_project(&setup, &work, &[], &format!("{CLEAN}; git -C ext fsck; test -f vendor/lib/new"));
}

#[test]
fn worktrees_and_clones_inside_the_project() {
    let setup = format!(
        "git init -q; put .gitignore 'build\\n.env'; put .vscode/tasks.json {{}}; put .mcp.json {{}}; put .env.test A=public
        {COMMIT}; git worktree add -q build/old; put build/old/.env A=CANARY"
    );
    let work = "git worktree add -q build/new; git clone -q . build/copy; git clone -q $PWD build/too; sleep 0.5
        for tree in build/*; do grep -q public $tree/.env.test; test -z \"$(git -C $tree status -s)\"; done";
    let check = "for tree in build/*; do test -z \"$(git -C $tree status -s)\"; done";
    try_project(&setup, work, &[], check);
}

#[test]
fn every_layout_of_a_repository() {
    for (init, tune) in [
        ("--object-format=sha256", "git gc -q"),
        ("", "git update-index --index-version 4; git gc -q"),
        ("", "git update-index --split-index; git pack-refs --all"),
        ("", "git sparse-checkout set --sparse-index app"),
    ] {
        let setup = format!(
            "git init -q {init}; put .gitignore .env; put app/.env.test A=public; put z/a a; {COMMIT}; {tune}; put app/.env A=CANARY"
        );
        let work = format!("grep -q public app/.env.test; put app/b b; {COMMIT}; git gc -q");
        try_project(
            &setup,
            &work,
            &[],
            &format!("{CLEAN}; septum run -- grep -q public app/.env.test"),
        );
    }
}

#[test]
fn env_files_as_people_save_them() {
    let setup = r#"printf '\xef\xbb\xbfA=CANARY\r\nPORT=80\r\n' > .env
        printf 'A=CANARY' | iconv -t utf-16 > .env.utf16
        printf 'A=CANARY\rB=CANARY\r' > .env.mac
        put .env.shell "export A='CANARY' # was CANARY1\n  B = \"x\\\\\"CANARY\"\n# OLD=CANARY\nC: CANARY\nset D=CANARY"
        put .env.multi 'K="-----BEGIN KEY-----\nCANARY\nxCANARY==\n-----END KEY-----"\nJ={"a":\n"CANARY"}\nU=${H:-CANARY}'
        put 'dir with space/.env copy' 'A=caf\xe9CANARY'; put prod.env A=CANARY; put .ENV.Backup A=CANARY
        put .env~ A=CANARY; put '#.env#' A=CANARY; put ..env.swp 'b0VIM\0A=CANARY'; put ..env.un~ 'Vim\0A=CANARY'
        put prod.env.bak A=CANARY; put '.env (1)' A=CANARY; put config/.env.d/db A=CANARY; put server.key.orig CANARY
        put .history/.env_20250101 A=CANARY; put .envrc 'use flake\nexport A=CANARY'
        put tools/.env/pyvenv.cfg 'home = /usr'; put tools/.env/bin/activate 'A=venv'; put src/process.env.ts A=source"#;
    let work = "grep -q PORT=80 .env; grep -q venv tools/.env/bin/activate; grep -q source src/process.env.ts";
    try_project(setup, work, &[], "true");
}
