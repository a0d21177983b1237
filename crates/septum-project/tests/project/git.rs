use std::path::Path;

use septum_project::{Files, Git, Host, Ignores, ObjectId, Overlay};

use crate::World;

fn open(world: &World) -> Git<'static> {
    Git::open(&Host, &world.root).unwrap().unwrap()
}

const HISTORY: &str = "for n in 1 2 3 4 5 6; do seq 1 ${n}000 > big; put d/e/f$n $n; git add .; git commit -qm $n; done
    git tag -am tag v1; git branch side HEAD~2";

#[test]
fn objects_and_refs_read_as_git_reads_them() {
    for (format, storage) in [
        ("sha1", "true"),
        ("sha1", "git gc -q"),
        ("sha1", "git -c repack.useDeltaBaseOffset=false repack -qadf"),
        ("sha256", "git gc -q; git branch -f side HEAD~3"),
    ] {
        let world = World::new(&format!(
            "git init -qb main --object-format={format}; {HISTORY}; {storage}"
        ));
        let git = open(&world);
        let all = world.shell("git cat-file --batch-all-objects --batch").output().unwrap().stdout;
        let (mut rest, mut count) = (&*all, 0);
        while let Some(end) = rest.iter().position(|&byte| byte == b'\n') {
            let header: Vec<_> = str::from_utf8(&rest[..end]).unwrap().split(' ').collect();
            let size: usize = header[2].parse().unwrap();
            let object = git.object(&ObjectId::from_hex(header[0]).unwrap()).unwrap().unwrap();
            assert_eq!(format!("{:?}", object.kind).to_lowercase(), header[1]);
            assert_eq!(object.data, rest[end + 1..][..size]);
            (rest, count) = (&rest[end + size + 2..], count + 1);
        }
        assert_eq!(count, 37);
        assert_eq!(git.object(&git.blob_id(b"never stored")).unwrap(), None);
        let refs: String =
            git.refs().unwrap().iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        assert_eq!(refs, world.sh("git show-ref"));
        let (head, side) =
            (git.reference("HEAD").unwrap(), git.reference("refs/heads/side").unwrap());
        let changes = git.changed_between(side.as_ref(), head.as_ref()).unwrap();
        let paths: String =
            changes.iter().map(|change| format!("{}\n", change.0.display())).collect();
        assert_eq!(paths, world.sh("git diff --name-only side HEAD"));
        assert_eq!(git.head_blob(Path::new("d/e/f2")).unwrap(), Some(git.blob_id(b"2\n")));
    }
}

#[test]
fn every_kind_of_index_lists_what_git_lists() {
    for kind in ["--index-version 2", "--index-version 4", "--skip-worktree file", "--split-index"]
    {
        let world = World::repository(&format!(
            "mkdir dir; for n in $(seq 200); do echo $n > dir/name$n; done; git add .; git update-index {kind}
             git rm -qf dir/name7 dir/name150; echo new > dir/name99; put a b; git add a dir"
        ));
        let git = open(&world);
        let line = |entry: &septum_project::IndexEntry| {
            format!("100644 {} 0\t{}\n", entry.id, str::from_utf8(&entry.path).unwrap())
        };
        assert_eq!(
            git.index().unwrap().entries().iter().map(line).collect::<String>(),
            world.sh("git ls-files -s"),
            "{kind}"
        );
    }
}

#[test]
fn a_refreshed_index_equals_the_old_one() {
    let world = World::repository("");
    let old = std::fs::read(world.root.join(".git/index")).unwrap();
    world.sh("touch -d 2001-01-01 file; git status");
    assert_ne!(std::fs::read(world.root.join(".git/index")).unwrap(), old);
    assert_eq!(open(&world).index().unwrap(), &open(&world).parse_index(&old).unwrap());
    world.sh("echo two > file; git add file");
    assert_ne!(open(&world).index().unwrap(), &open(&world).parse_index(&old).unwrap());
}

#[test]
fn git_can_restore_only_what_it_has() {
    let world = World::repository(
        "put staged a; put edited a; ln -s file link; git add .; put edited b; put new a",
    );
    let git = open(&world);
    let restorable = ["file", "staged", "link", "edited", "new"]
        .map(|rel| git.can_restore(Path::new(rel)).unwrap());
    assert_eq!(restorable, [true, true, true, false, false]);
}

#[test]
fn damage_is_an_error_and_never_a_panic() {
    let world = World::new(&format!("git init -qb main; {HISTORY}; git gc -q; chmod -R u+w .git"));
    let mut errors = 0;
    for name in world.sh("ls .git/index .git/objects/pack/*.pack .git/objects/pack/*.idx").lines() {
        let path = world.root.join(name);
        let whole = std::fs::read(&path).unwrap();
        for at in (0..whole.len()).step_by(whole.len() / 150) {
            let mut damaged = whole.clone();
            damaged[at] ^= 0xff;
            std::fs::write(&path, damaged).unwrap();
            let git = open(&world);
            let blob = git
                .head_blob(Path::new("big"))
                .and_then(|id| id.map(|id| git.object(&id)).transpose());
            errors += usize::from(git.index().is_err() || blob.is_err());
        }
        std::fs::write(&path, whole).unwrap();
    }
    assert!(errors > 10);
}

#[test]
fn links_and_fifos_in_a_repository_are_not_read() {
    let world = World::repository(
        "mv .git/objects ../objects; ln -s ../../objects .git/objects; rm .git/index; mkfifo .git/index",
    );
    let git = open(&world);
    assert_eq!(git.object(&git.blob_id(b"one\n")).unwrap(), None);
    assert!(git.index().unwrap().entries().is_empty());
    world.sh("cp .git/refs/heads/main ../outside; put .git/HEAD 'ref: refs/../../../outside'");
    assert_eq!(git.reference("HEAD").unwrap(), None);
}

#[test]
fn ignore_rules_agree_with_git() {
    let paths = "a.log keep.log build/x build/keep.log src/build src/gen/a.rs src/a.tmp a.tmp src/keep.log local x.swp src/a.rs";
    let world = World::repository(&format!(
        "put .gitignore '*.log\\r\\n!keep.log\\nbuild/'; put src/.gitignore '/gen\\n*.tmp\\nkeep.log'
         put .git/info/exclude local; put ../ignore '*.swp'; put ../.gitconfig '[core]\\nexcludesFile = ~/ignore'
         for path in {paths}; do put $path x; done"
    ));
    let ignores = Ignores::new(&Host, &world.root, &world.home).unwrap();
    let ignored: Vec<_> =
        paths.split(' ').filter(|rel| ignores.is_ignored(Path::new(rel), false).unwrap()).collect();
    assert_eq!(ignored, world.sh(&format!("git check-ignore {paths}")).lines().collect::<Vec<_>>());
    assert_eq!(ignored.len(), 8);
}

#[test]
fn an_overlay_shows_the_upper_layer_over_the_real_tree() {
    let world = World::new(
        "put kept old; put edited old; put gone old; put remade/old old; put merged/old old; put swapped/old old
         put ../upper/edited new; put ../upper/remade/new new; put ../upper/merged/new new
         ln -s merged ../upper/swapped; mknod ../upper/gone c 0 0",
    );
    let upper = world.home.join("upper");
    rustix::fs::setxattr(
        upper.join("remade"),
        "user.overlay.opaque",
        b"y",
        rustix::fs::XattrFlags::empty(),
    )
    .unwrap();
    let overlay = Overlay::new(vec![(world.root.clone(), upper)]);
    let read = |rel: &str| {
        overlay.read(&world.root.join(rel)).unwrap().map(|bytes| String::from_utf8(bytes).unwrap())
    };
    assert_eq!(
        ["kept", "edited", "merged/old"].map(|rel| read(rel).unwrap()),
        ["old\n", "new\n", "old\n"]
    );
    assert_eq!(["gone", "remade/old", "swapped/old"].map(read), [None, None, None]);
    assert_eq!(
        overlay.list(&world.root).unwrap(),
        ["edited", "kept", "merged", "remade", "swapped"]
    );
    assert_eq!(overlay.list(&world.root.join("remade")).unwrap(), ["new"]);
}

#[test]
fn reftables_are_read_as_git_reads_them() {
    if World::new("true").shell("git init -q --ref-format=reftable").status().unwrap().code()
        != Some(0)
    {
        // Past the test runner's capture.
        let notice = b"SKIPPED: this git has no reftables\n";
        return std::io::Write::write_all(&mut std::io::stderr(), notice).unwrap();
    }
    for format in ["sha1", "sha256"] {
        let world = World::new(&format!(
            "git init -qb main --ref-format=reftable --object-format={format}; {HISTORY}
            seq 2000 | sed 's|.*|create refs/heads/many/& HEAD~1|' | git update-ref --stdin
            git tag -am note noted; git branch -qD many/7; git branch -f many/8 HEAD~2"
        ));
        let git = open(&world);
        let refs: String =
            git.refs().unwrap().iter().map(|(name, id)| format!("{id} {name}\n")).collect();
        assert_eq!(refs, world.sh("git show-ref"));
        let head = git.reference("HEAD").unwrap().unwrap();
        assert_eq!(format!("{head}\n"), world.sh("git rev-parse HEAD"));
    }
}
