use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};

use septum_project::{Approved, Files, Hold, Host, Kind, Protection, Result, Scene};

use crate::World;

/// The home as it was, in a copy.
struct Earlier<'a>(&'a World);

impl Earlier<'_> {
    fn copy(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.0.home)
            .map_or(path.to_owned(), |rel| self.0.home.with_file_name("earlier").join(rel))
    }
}

impl Files for Earlier<'_> {
    fn kind(&self, path: &Path) -> Result<Option<Kind>> {
        Host.kind(&self.copy(path))
    }
    fn open(&self, path: &Path) -> Result<Option<File>> {
        Host.open(&self.copy(path))
    }
    fn link(&self, path: &Path) -> Result<Option<PathBuf>> {
        Host.link(&self.copy(path))
    }
    fn list(&self, path: &Path) -> Result<Vec<OsString>> {
        Host.list(&self.copy(path))
    }
}

/// Runs `script` on the project as a box would see it, and judges all that differs.
fn run(world: &World, script: &str) -> BTreeMap<String, Hold> {
    let surveys = [world.survey_of(&world.root, &["hidden"])];
    world.sh("rm -rf ../../earlier; cp -a .. ../../earlier");
    for secret in &surveys[0].secrets {
        std::fs::write(world.root.join(&secret.path), &secret.shown).unwrap();
    }
    world.sh(script);
    let before = Earlier(world);
    let (mut changed, mut left) = (Vec::new(), vec![world.root.clone()]);
    while let Some(path) = left.pop() {
        let state = |files: &dyn Files| {
            (files.kind(&path).unwrap(), files.read(&path).unwrap(), files.link(&path).unwrap())
        };
        let mut names = [before.list(&path).unwrap(), Host.list(&path).unwrap()].concat();
        names.sort();
        names.dedup();
        left.extend(names.iter().map(|name| path.join(name)));
        if state(&before) != state(&Host) {
            changed.push(path);
        }
    }
    let approved = Approved::load(&world.state).unwrap();
    let scene = Scene {
        before: &before,
        after: &Host,
        surveys: &surveys,
        home: &world.home,
        approved: &approved,
    };
    let protection = Protection::new(scene, changed.iter().map(PathBuf::as_path)).unwrap();
    let name = |path: &Path| path.strip_prefix(&world.root).unwrap().to_str().unwrap().to_owned();
    changed.iter().filter_map(|path| Some((name(path), protection.judge(path).unwrap()?))).collect()
}

/// Each case is the person's set-up, the run's script, and the paths that must be held.
#[track_caller]
fn check(cases: &[(&str, &str, &str)]) {
    for (setup, script, expected) in cases {
        let held = run(&World::repository(setup), script);
        let paths: Vec<_> = held.keys().collect();
        assert_eq!(paths, expected.split_whitespace().collect::<Vec<_>>(), "{script}\n{held:?}");
    }
}

const LIBRARY: &str = "git clone -q . ../lib";

#[test]
fn ordinary_git_work_is_not_held() {
    check(&[
        (
            "",
            "put src/config x; put src/hooks/use.js x; put objects/a x; put refs/a x; git add .; git commit -qm two; git gc -q",
            "",
        ),
        (
            "",
            "git branch config; git branch hooks/x; git branch HEAD2; put file two; git stash -q; git tag v1",
            "",
        ),
        (
            "git config core.editor vi",
            "git config branch.b.remote origin; git config user.name T; git config pull.rebase true",
            "",
        ),
        (
            "git init -q --bare ../up",
            "git remote add origin ../up; git push -qu origin main; git remote rename origin up",
            "",
        ),
        (
            "git remote add a git@h.test:r",
            "git remote remove a; git remote add b 'ssh://[::1]/r'",
            "",
        ),
        (
            "",
            "git init -q new; git clone -q . copy; git clone -q --bare . tmp/bare.git; git init -q --bare tmp/new.git",
            "",
        ),
        (
            "",
            "git worktree add -q ../fix; git worktree add -q inside; git worktree add -q .claude/worktrees/a",
            "",
        ),
        ("git worktree add -q inside", "git worktree remove inside", ""),
        (
            "git init -q old; put old/.git/hooks/pre-push x; git -C old config core.pager x; put old/.envrc A=1",
            "rm -rf old",
            "",
        ),
        ("", "git sparse-checkout set src", ""),
        (
            "put file two; git commit -qam two",
            "GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi -X ours HEAD~",
            "",
        ),
        ("rm -rf .git", "git init -q; git add .; git commit -qm one", ""),
    ]);
}

#[test]
fn submodules_pass_but_for_their_list() {
    let added = format!("{LIBRARY}; git submodule -q add ../lib tools/hooks; git commit -qm two");
    check(&[
        (LIBRARY, "git submodule -q add ../lib lib", ".gitmodules"),
        (
            &format!("{added}; git submodule -q deinit --all; rm -rf .git/modules"),
            "git submodule -q update --init",
            "",
        ),
        (
            &added,
            "cd tools/hooks; git commit -q --allow-empty -m x; git branch config; git branch hooks/a",
            "",
        ),
        (&added, "git submodule -q deinit --all", ""),
        (
            &added,
            "git -C tools/hooks config core.pager x; put .git/modules/tools/hooks/hooks/pre-push x",
            ".git/modules/tools/hooks/config .git/modules/tools/hooks/hooks/pre-push",
        ),
        (
            "",
            "put .git/modules/later/hooks/post-checkout x; put .git/modules/later/config '[core]\\npager=x'",
            ".git/modules/later/config .git/modules/later/hooks/post-checkout",
        ),
    ]);
}

#[test]
fn git_settings_outside_the_harmless_list_are_held() {
    let world = World::repository(
        "git remote add origin https://h.test/r; git config core.hooksPath /nowhere; cp .git/config ../config",
    );
    for change in [
        "core.fsmonitor x",
        "alias.st '!x'",
        "filter.a.clean x",
        "include.path ../file",
        "never.heardof x",
        "core.x.bare true",
        "core.worktree ../..",
        "remote.a.url 'ext::sh -c x'",
        "remote.a.url ssh://-oProxyCommand=x/r",
        "branch.main.remote evil://x",
        "submodule.a.update '!x'",
        "remote.origin.url https://elsewhere.test/r",
        "remote.origin.pushurl https://elsewhere.test/r",
        "--unset core.hooksPath",
    ] {
        let held = run(&world, &format!("git config {change}"));
        assert!(
            matches!(&held[".git/config"], Hold::GitKey(key) if change.to_lowercase().contains(key)),
            "{change}: {held:?}"
        );
        world.sh("cp ../config .git/config");
    }
    assert_eq!(run(&world, "echo '[broken' >> .git/config")[".git/config"], Hold::Unreadable);
}

#[test]
fn hooks_pointers_and_rebase_commands_are_held() {
    check(&[
        (
            "",
            "put .git/hooks/pre-commit x; put a/.GIT/Hooks/pre-push x; put src/ok x",
            ".git/hooks/pre-commit a/.GIT/Hooks/pre-push",
        ),
        (
            "put .git/hooks/a x; put .git/hooks/b x",
            "chmod +x .git/hooks/a; rm .git/hooks/b",
            ".git/hooks/a .git/hooks/b",
        ),
        (
            "rm .git/hooks/*",
            "rm -r .git/hooks; ln -s ../scripts .git/hooks; ln -sf ../../../x .git/logs/HEAD",
            ".git/hooks .git/logs/HEAD",
        ),
        (
            "",
            "git init -q a; git -C a config core.fsmonitor x; put a/.git/config.worktree '[a]\\nb'",
            "a/.git/config a/.git/config.worktree",
        ),
        (
            "",
            "put a/.git 'gitdir: ../evil'; mkdir b; ln -s ../.git b/.git; put c/.git 'gitdir: ../.git'",
            "a/.git b/.git c/.git",
        ),
        (
            "",
            "put .git/commondir ../x; put .git/objects/info/alternates /x",
            ".git/commondir .git/objects/info/alternates",
        ),
        (
            "git worktree add -q w",
            "put w/.git 'gitdir: /x'; put .git/worktrees/w/commondir /x",
            ".git/worktrees/w/commondir w/.git",
        ),
        (
            "",
            "put .git/rebase-merge/git-rebase-todo 'pick a\\n\\tx touch y'; put .git/rebase-merge/strategy ../x",
            ".git/rebase-merge/git-rebase-todo .git/rebase-merge/strategy",
        ),
        (
            "put .git/rebase-merge/git-rebase-todo 'pick a\\nexec make'",
            "put .git/rebase-merge/git-rebase-todo 'exec make'",
            "",
        ),
    ]);
}

#[test]
fn a_worktree_that_the_box_cannot_see_is_not_pruned() {
    let world = World::repository("git worktree add -q ../fix");
    assert_eq!(run(&world, "rm -r .git/worktrees")[".git/worktrees/fix/HEAD"], Hold::WorktreeInUse);
}

#[test]
fn a_directory_cannot_quietly_become_a_repository() {
    check(&[
        ("", "put HEAD 'ref: refs/heads/x'; mkdir objects refs", "HEAD objects refs"),
        ("put a/HEAD x; mkdir a/refs", "mkdir a/objects", "a/objects"),
        (
            "put a/hooks/post-index-change x",
            "put a/config '[core]\\nbare'; put a/HEAD x; mkdir a/objects a/refs",
            "a/HEAD a/objects a/refs",
        ),
        (
            "",
            "put a/config '[core]\\nbare\\npager=x'; put a/HEAD x; mkdir a/objects a/refs",
            "a/HEAD a/config a/objects a/refs",
        ),
        ("", "put a/HEAD x; put a/commondir ../b", "a/HEAD a/commondir"),
        ("git init -q --bare up", "put up/hooks/update x; git push -q up main", "up/hooks/update"),
    ]);
}

#[test]
fn settings_are_protected_by_name() {
    let names = ".aider.conf.yml .bazelrc .cargo/config.toml .claude/settings.json .envrc .github/workflows/ci.yml .husky/pre-push \
        .mcp.json .mvn/wrapper/x .npmrc .vscode/tasks.json .yarnrc.yml a/b/.Idea/x gradle/wrapper/x lefthook.yml rust-toolchain septum.toml";
    let others = ".cargo/registry/x .github/CODEOWNERS .gitignore Makefile gradle/libs.toml my.vscode/x src/lefthook.rs";
    check(&[
        ("", &format!("for name in {names} {others}; do put $name x; done"), names),
        (
            "put staging/tasks.json x; put c/config x",
            "mv staging .vscode; ln -s c .cargo",
            ".cargo .vscode/tasks.json",
        ),
        (
            "put septum.toml x; put .github/workflows/a x; put pkg/.npmrc x",
            "rm -r septum.toml .github pkg",
            ".github/workflows/a septum.toml",
        ),
        (
            "",
            "for name in .vscode/a .github/workflows/a .claude/a .envrc .git/hooks/a; do put node_modules/x/$name x; done",
            "node_modules/x/.envrc node_modules/x/.git/hooks/a",
        ),
        (
            "",
            "put .claude/worktrees/a/src/x x; put .claude/worktrees/a/.mcp.json x",
            ".claude/worktrees/a/.mcp.json",
        ),
        ("put hidden/a x", "put hidden/b x", "hidden/b"),
    ]);
}

#[test]
fn what_protected_things_point_at_is_protected() {
    check(&[
        (
            "git config core.hooksPath tools/hooks",
            "put tools/hooks/pre-commit x; put tools/hooks2/x x",
            "tools/hooks/pre-commit",
        ),
        (
            "git config --global core.hooksPath h; git init -q a",
            "put h/x x; put a/h/x x",
            "a/h/x h/x",
        ),
        ("git config core.hooksPath .", "put pre-commit x; put other x", "pre-commit"),
        (
            "git config core.hooksPath tools/hooks",
            "put real/hooks/x x; ln -s real tools",
            "real/hooks/x tools",
        ),
        (
            "git config include.path ../a; put a '[include]\\npath = b\\n[core]\\nhooksPath = h'",
            "put b x; put h/x x; put c x",
            "b h/x",
        ),
        (
            "put s/run x; ln -s s/run step; ln -s ../../step .git/hooks/pre-push",
            "put s/run y; put s/other y",
            "s/run",
        ),
        (
            "mkdir .vscode; ln -s ../node_modules/x/t .vscode/tasks.json; ln -s e .envrc",
            "put node_modules/x/t x; put e x",
            "e node_modules/x/t",
        ),
        ("", "put script x; ln -s ../../script .git/hooks/pre-push", ".git/hooks/pre-push script"),
        ("put gitconfig ''; ln -s app/gitconfig ../.gitconfig", "put gitconfig '[a]'", "gitconfig"),
        ("", "ln -s .. .vscode; put file two", ".vscode"),
    ]);
}

#[test]
fn only_content_that_the_person_had_or_approved_passes() {
    let world = World::repository(
        "git checkout -qb b; put .vscode/a theirs; git add .; git commit -qm b; git checkout -q main",
    );
    assert_eq!(run(&world, "git checkout -q b").len(), 1, "being in a commit earns nothing");
    let mut approved = Approved::load(&world.state).unwrap();
    approved.remember(&Earlier(&world), &world.root.join(".vscode/a")).unwrap();
    approved.remember(&Host, &world.root.join(".vscode/a")).unwrap();
    approved.save().unwrap();
    assert!(run(&world, "git checkout -q main").is_empty());
    assert!(run(&world, "git checkout -q b").is_empty());
    assert_eq!(run(&world, "cp .vscode/a .vscode/b; chmod +x .vscode/a").len(), 2);
}

#[test]
fn edits_to_files_with_stand_ins_are_held() {
    let token = "git remote add origin https://u:s3cret@h.test/r";
    check(&[
        ("put .env A=s3cret", "echo B=2 >> .env; cp .env copy", ".env"),
        ("put .env A=s3cret; put .npmrc _auth=s3cret", "touch .env .npmrc", ""),
        ("put node_modules/x/.env A=shipped", "put node_modules/x/.env A=newer", ""),
        (token, "git config branch.main.remote origin; git config remote.origin.prune true", ""),
        (
            token,
            "git remote add evil $(git remote get-url origin | sed s/h.test/evil.test/)",
            ".git/config",
        ),
        (token, "git config user.name $(git remote get-url origin)", ".git/config"),
        (token, "echo \"# $(git remote get-url origin)\" >> .git/config", ".git/config"),
        (token, "sed -i 's|https://|https:/\"\"/|' .git/config", ".git/config"),
        (token, "git remote remove origin", ".git/config"),
    ]);
}

#[test]
fn a_new_checkout_may_have_the_projects_own_settings_and_no_others() {
    let project = "put .vscode/tasks.json a; put tools/pre-commit a; ln -s tools/pre-commit .envrc
        git config core.hooksPath tools; git add .; git commit -qm settings";
    check(&[
        (project, "git worktree add -q build/fix; git clone -q . copy", ""),
        (
            project,
            "git worktree add -q fix; put fix/.vscode/tasks.json b; put fix/tools/pre-push a",
            "fix/.vscode/tasks.json fix/tools/pre-push",
        ),
        (project, "mkdir plain; cp -r .vscode plain", "plain/.vscode/tasks.json"),
    ]);
}

#[test]
fn start_up_files_and_the_scripts_that_git_runs_are_protected() {
    let names = ".Rprofile .config/mise/config.toml .gdbinit .gitlab/ci/a.yml .kiro/hooks/a .lintstagedrc.json \
        .run/a.run.xml .zshrc a.sublime-project mise.dev.toml mise/config.toml";
    let others = ".config/nextest.toml .gitlab/CODEOWNERS mise/main.rs promise.toml";
    check(&[
        ("", &format!("for name in {names} {others}; do put $name x; done"), names),
        (
            "put s/strip.py a; put s/show a; put s/other a; git config filter.nb.clean 'python3 s/strip.py .'
             git config diff.db.textconv ./s/show",
            "for name in s/*; do put $name b; done",
            "s/show s/strip.py",
        ),
    ]);
}
