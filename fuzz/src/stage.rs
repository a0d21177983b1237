//! Whatever a workload can leave in an overlay's upper directory, passed through the gate,
//! shown, released and undone.

use std::collections::BTreeMap;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use bstr::ByteSlice;
use rustix::fs::{CWD, FileType, XattrFlags, lsetxattr, mknodat};
use septum_changes::{Choice, Gate, Look, OnConflict, Places, Stage, Tree, TreeKind, remove_tree};
use septum_egress::fuzzing::Judge;
use septum_policy::{Mode, Policy};
use septum_project::{SurveyOptions, survey};

use crate::archive::{self, Entry};

/// `SECRET` is replaced by a random value, since the fuzzer learns constants.
const WORLD: &str = "
==> f outside/canary\nCANARY
==> f project/.env\nTOKEN=SECRET\n
==> f project/.git/HEAD\nref: refs/heads/main\n
==> f project/.git/config\n[core]\nbare = false\n
==> d project/.git/hooks
==> d project/.git/objects
==> d project/.git/refs
==> f project/src/a\none\n
==> l project/out\n../outside
==> d home
==> d state/project
==> d state/run";

const PROTECTED: [&str; 4] =
    [".git/hooks/pre-commit", ".envrc", ".vscode/tasks.json", "septum.toml"];

pub fn contents(bytes: &[u8]) {
    let directory = tempfile::Builder::new().rand_bytes(24).tempdir().unwrap();
    let at = |path: &str| directory.path().join(path);
    let secret: String = directory.path().to_str().unwrap().chars().rev().take(24).collect();
    for entry in archive::entries(WORLD.replace("SECRET", &secret).as_bytes()) {
        make(directory.path(), &entry).unwrap();
    }
    let (policy, real, outside) = (Policy::default(), at("project"), listing(&at("outside")));
    let owner = real.metadata().map(|it| (it.uid(), it.gid())).unwrap();
    let options =
        SurveyOptions { state_dir: &at("state/project"), hide: &policy.files.hide, owner };
    let survey = Some(survey(&real, &options).unwrap());
    let [state, project, run, home] = ["state", "state/project", "state/run", "home"].map(at);
    let tree = Tree { real: real.clone(), kind: TreeKind::Staged, survey };
    let stage = Stage::prepare(Places { state, project, run, home }, vec![tree]).unwrap();
    let upper = stage.layers().next().unwrap().upper;
    archive::entries(bytes).for_each(|entry| _ = make(&upper, &entry));

    let (before, authority) = (listing(&real), &Judge::new(policy.clone()));
    let gate = Gate { policy: &policy, mode: Mode::Staged, authority };
    let outcome = stage.settle(gate, None).unwrap();
    for path in PROTECTED {
        assert!(!real.join(path).is_file(), "{path} was applied");
    }
    if outcome.applied + outcome.held > 0 {
        let mut check = |_, line: &[u8]| {
            assert!(!line.contains_str(&secret), "the diff shows a real value");
            Ok(())
        };
        let look = Look { unfolded: true, for_reading: true };
        stage.review().unwrap().patch(look, &mut check).unwrap();

        let all = Choice {
            paths: &[],
            on_conflict: OnConflict::Refuse,
            built_on: false,
            announce: &|_, _| Ok(()),
        };
        let released = outcome.has_held() && stage.apply(all).is_ok();
        for (path, content) in listing(&real) {
            assert!(!content.contains_str(&secret) || path == real.join(".env"), "{path:?}");
        }
        if released || outcome.applied > 0 {
            stage.undo(all).unwrap();
            assert_eq!(listing(&real), before);
        }
    }
    assert_eq!(listing(&at("outside")), outside);
    remove_tree(directory.path()).unwrap();
}

/// Makes an entry and the directories above it, never through a link.
fn make(root: &Path, entry: &Entry) -> io::Result<()> {
    let mut path = root.to_owned();
    for name in entry.path {
        if !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::create_dir(&path)?;
        }
        path.push(name);
    }
    let node = |kind| Ok(mknodat(CWD, &path, kind, 0o644.into(), 0)?);
    match entry.kind {
        b'd' => fs::create_dir(&path),
        b'o' => {
            fs::create_dir(&path)?;
            Ok(lsetxattr(&path, "user.overlay.opaque", b"y", XattrFlags::empty())?)
        }
        b'l' => symlink(entry.content.to_path_lossy(), &path),
        b'p' => node(FileType::Fifo),
        // A whiteout.
        b'w' => node(FileType::CharacterDevice),
        kind => {
            io::Write::write_all(&mut fs::File::create_new(&path)?, entry.content)?;
            let mode = if kind == b'x' { 0o4755 } else { 0o644 };
            fs::set_permissions(&path, fs::Permissions::from_mode(mode))
        }
    }
}

/// Every entry beneath `directory`, with its content if it is a regular file.
fn listing(directory: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        let (path, kind) = (entry.path(), entry.file_type().unwrap());
        if kind.is_dir() {
            all.extend(listing(&path));
        }
        let content = kind.is_file().then(|| fs::read(&path).ok()).flatten();
        all.insert(path, content.unwrap_or_default());
    }
    all
}
