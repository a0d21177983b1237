//! The git settings that are known to run nothing. Those that do run something cannot be listed.

use bstr::ByteSlice;

use crate::git::config::Entry;

/// Sections with their harmless keys, whatever the value. `section.*` stands for any subsection.
const HARMLESS: &[(&str, &str)] = &[
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase precomposeunicode symlinks autocrlf eol safecrlf \
         quotepath abbrev whitespace longpaths compression sparsecheckout sparsecheckoutcone untrackedcache preloadindex \
         commitgraph multipackindex splitindex commentchar trustctime checkstat",
    ),
    ("extensions", "objectformat refstorage worktreeconfig relativeworktrees partialclone"),
    ("user", "name email useconfigonly"),
    ("author", "name email"),
    ("committer", "name email"),
    ("branch", "autosetupmerge autosetuprebase sort"),
    ("branch.*", "merge rebase description vscode-merge-base gh-merge-base"),
    (
        "remote.*",
        "fetch tagopt prune prunetags promisor partialclonefilter skipfetchall followremotehead gh-resolved",
    ),
    ("submodule.*", "active branch shallow ignore fetchrecursesubmodules"),
    ("submodule", "active"),
    ("init", "defaultbranch"),
    ("commit", "gpgsign verbose cleanup"),
    ("tag", "gpgsign sort"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("fetch", "prune prunetags parallel writecommitgraph"),
    ("merge", "ff conflictstyle renamelimit autostash"),
    ("rebase", "autostash autosquash updaterefs"),
    ("rerere", "enabled autoupdate"),
    ("diff", "algorithm renames renamelimit colormoved mnemonicprefix"),
    ("status", "short branch"),
    ("log", "date decorate follow"),
    ("index", "sparse version"),
    ("feature", "manyfiles"),
    ("gc", "auto autodetach"),
    ("maintenance", "auto"),
    ("lfs", "repositoryformatversion"),
    ("lfs.*", "access locksverify"),
];

pub(super) fn is_harmless(entry: &Entry) -> bool {
    let scoped = entry.subsection.is_some();
    match (&*entry.section, scoped, &*entry.name) {
        ("color" | "advice", ..) => true,
        ("remote", true, "url" | "pushurl") | ("submodule", true, "url") => {
            is_plain_address(&entry.value)
        }
        // These take a remote's name or an address.
        ("branch", true, "remote" | "pushremote") | ("remote", false, "pushdefault") => {
            is_plain_address(&entry.value)
        }
        ("remote", true, "mirror") => entry.subsection.as_deref() == Some(b"origin"),
        ("submodule", true, "update") => {
            matches!(&*entry.value, b"checkout" | b"rebase" | b"merge" | b"none")
        }
        (section, _, name) => HARMLESS.iter().any(|(listed, names)| {
            listed.strip_prefix(section) == Some(if scoped { ".*" } else { "" })
                && names.split(' ').any(|it| it == name)
        }),
    }
}

/// A path, or a transport built into git. `ext::` and unknown schemes start a program, and ssh takes a host
/// that begins with a dash for an option.
fn is_plain_address(address: &[u8]) -> bool {
    let (scheme, rest) = address.split_once_str("://").unwrap_or((b"file", address));
    let helper = address.split_once_str("::").is_some_and(|(name, _)| !name.contains(&b'['));
    matches!(scheme, b"https" | b"http" | b"ssh" | b"git" | b"file" | b"git+ssh")
        && !helper
        && !rest.starts_with(b"-")
        && !rest.contains_str("@-")
        && !address.iter().any(u8::is_ascii_control)
}
