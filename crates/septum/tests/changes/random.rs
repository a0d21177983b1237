//! Random file operations, done once natively and once under Septum.
//!
//! Each run takes many sequences, each in a directory of its own. The operations are carried out by
//! this test program itself. `SEPTUM_TEST_SEED` starts from another seed.

use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, process::Command};

use rustix::fs::{CWD, FileType, Mode, RenameFlags, XattrFlags};
use septum_testkit::{Ran, Scene};

use crate::tree::Tree;

const RUNS: u64 = 4;
const SEQUENCES: u64 = 300;
/// Set to a seed and a phase in the process that carries the operations out.
const ORDER: &str = "SEPTUM_TEST_OPERATIONS";
const NAMES: [&[u8]; 12] = [
    b"a",
    b"b",
    b"a.b",
    b"a b",
    b"-x",
    b"new\nline",
    b"\xff\xfe",
    "é\u{202e}".as_bytes(),
    b"\"q\\",
    b".wh.a",
    b"\x1b[2J",
    &[b'n'; 200],
];
const CONTENTS: [&[u8]; 8] = [
    b"",
    b"one\n",
    b"one\ntwo\n",
    b"no end",
    b"a\r\nb\r\n",
    b"\0\x01binary",
    b"\x1b[31m\n\xe9\n",
    b"--- a\n+++ b\n@@\n",
];

#[test]
fn staged() {
    compare("staged");
}

#[test]
fn live() {
    compare("live");
}

fn compare(mode: &str) {
    if let Ok(order) = env::var(ORDER) {
        let (seed, phase) = order.split_once(' ').unwrap();
        return (0..SEQUENCES)
            .for_each(|number| sequence(seed.parse().unwrap(), number, phase == "change"));
    }
    let first = env::var("SEPTUM_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + RUNS {
        let scene = Scene::new();
        let (tools, test) = (scene.home.join("tools"), format!("random::{mode}"));
        scene.sh("mkdir ../tools ../native ../patched").ok();
        let (own, worker) = (env::current_exe().unwrap(), tools.join("worker"));
        if fs::hard_link(&own, &worker).is_err() {
            Ran::of(Command::new("cp").arg(own).arg(&worker)).ok();
        }
        let work = |phase: &str| {
            format!("{ORDER}='{seed} {phase}' {} --exact {test} > /dev/null", worker.display())
        };
        let (begin, change) = (work("begin"), work("change"));
        scene.sh(&format!("{begin}; cd ../patched; {begin}; cd ../native; {begin}; {change}")).ok();
        let (start, native) =
            (Tree::of(&scene.project), Tree::of(&scene.home.join("native")).timeless());
        assert!(native.0.len() > 400 && native != start.clone().timeless());

        let flag =
            if mode == "staged" && seed % 2 == 1 { "--hold".into() } else { format!("--{mode}") };
        let ran = scene.run_with(&[&flag, "--read", tools.to_str().unwrap()], &change);
        assert!(
            ran.code == 0 || ran.err.contains("that git cannot restore"),
            "seed {seed}: {ran:?}"
        );
        scene.sh("septum diff > ../patch; septum apply").ok();
        let when = |what: &str| format!("with seed {seed}, after {what}");
        let applied = Tree::of(&scene.project);
        applied.clone().timeless().assert_is(&native, &when("apply"));
        scene.septum(&["undo", "--yes"]).ok();
        Tree::of(&scene.project).assert_is(&start, &when("undo"));
        scene.septum(&["undo"]).ok();
        Tree::of(&scene.project).assert_is(&applied, &when("the second undo"));

        let as_git_has_it =
            "chmod -R u+rwX .; find . -type p -delete; find . -type d -empty -delete";
        scene
            .sh(&format!("cd ../patched; {as_git_has_it}; git apply --whitespace=nowarn ../patch"))
            .ok();
        for_git(Tree::of(&scene.home.join("patched")))
            .assert_is(&for_git(native), &when("git apply"));
    }
}

/// Git knows of files and links only, and of one bit of a mode.
fn for_git(mut tree: Tree) -> Tree {
    tree.0.retain(|_, entry| {
        matches!(FileType::from_raw_mode(entry.mode), FileType::RegularFile | FileType::Symlink)
    });
    for entry in tree.0.values_mut() {
        (entry.mode, entry.mtime, entry.link, entry.attributes) =
            (entry.mode & 0o170100, (0, 0), PathBuf::new(), Vec::new());
    }
    tree
}

/// SplitMix64.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ mixed >> 31) as usize % bound
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.below(among.len())]
    }
}

/// The operations do not depend on what they find, and many fail: alike, in both places.
fn sequence(seed: u64, number: u64, is_change: bool) {
    let mut dice = Dice(seed << 32 | number);
    let names = [(); 3].map(|()| OsStr::from_bytes(dice.pick(&NAMES)));
    let top = PathBuf::from(number.to_string());
    dice.0 ^= u64::from(is_change) << 63;
    let _ = fs::create_dir(&top);
    for _ in 0..if is_change { 25 } else { 40 } {
        let mut path =
            || (0..dice.pick(&[1, 1, 2, 2, 3])).map(|_| dice.pick(&names)).collect::<PathBuf>();
        let (path, other) = (path(), path());
        // The overlay gives a file with several names a copy of its own on the first write, so
        // only the run itself makes hard links. The same goes for FIFOs: a live box is kept from the host's.
        let operation = if is_change {
            dice.below(20)
        } else {
            dice.pick(&[0, 0, 0, 0, 2, 2, 2, 2, 2, 7, 9, 9, 20, 21])
        };
        let _ = operate(operation, &top.join(path), &top, &other, &mut dice);
    }
}

fn operate(
    operation: usize,
    path: &Path,
    top: &Path,
    other: &Path,
    dice: &mut Dice,
) -> io::Result<()> {
    let (content, size) =
        (dice.pick(&CONTENTS).repeat(dice.pick(&[1, 1, 9])), dice.pick(&[0, 2, 70_000]));
    let mode = dice.pick(&[0o755, 0o755, 0o700, 0o644, 0o600, 0o555, 0o444, 0]);
    // Opening a FIFO must not wait.
    let mut open = OpenOptions::new();
    let open = std::os::unix::fs::OpenOptionsExt::custom_flags(
        open.write(true),
        rustix::fs::OFlags::NONBLOCK.bits() as i32,
    );
    let remove = || fs::remove_file(path).or_else(|_| remove_all(path));
    match operation {
        0 | 1 => open.create(true).truncate(true).open(path)?.write_all(&content),
        2 | 3 => fs::create_dir_all(path),
        4 => open.append(true).open(path)?.write_all(&content),
        5 => symlink(if size == 0 { Path::new("/nowhere/at/all") } else { other }, path),
        6 => fs::set_permissions(path, Permissions::from_mode(mode)),
        7 => open.open(path)?.set_modified(UNIX_EPOCH + Duration::new(size, 7)),
        8 if size == 0 => Ok(rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::RWXU, 0)?),
        8 | 9 if path.is_dir() => Ok(()),
        8 | 9 => Ok(rustix::fs::lsetxattr(path, "user.note", &content, XattrFlags::empty())?),
        10 => open.open(path)?.set_len(size),
        // A directory that cannot be searched for secrets at the start is hidden from the box.
        20 => fs::set_permissions(
            path,
            Permissions::from_mode(mode | if path.is_dir() { 0o500 } else { 0 }),
        ),
        // Git cannot put a directory in the place of every link that leads somewhere.
        21 => symlink(if size == 0 { "/nowhere/at/all" } else { "nowhere" }, path),
        11 | 12 => fs::hard_link(path, top.join(other)),
        13..=15 => fs::rename(path, top.join(other)),
        16 => {
            Ok(rustix::fs::renameat_with(CWD, path, CWD, top.join(other), RenameFlags::EXCHANGE)?)
        }
        17 => remove(),
        18 => remove().and_then(|()| fs::create_dir(path)),
        _ => remove().and_then(|()| File::create(path)?.write_all(&content)),
    }
}

/// Goes on after a failure, so that the result does not depend on the order of a listing.
fn remove_all(dir: &Path) -> io::Result<()> {
    if dir.symlink_metadata()?.is_dir() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten().collect::<Vec<_>>() {
            let _ = fs::remove_file(entry.path()).or_else(|_| remove_all(&entry.path()));
        }
    }
    fs::remove_dir(dir)
}
