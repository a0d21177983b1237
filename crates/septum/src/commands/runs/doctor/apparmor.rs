//! `septum doctor --fix`: the profile without which Ubuntu lets no ordinary user make a box.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::report;

const PROFILE: &str = include_str!("../../../../../../packaging/apparmor-profile");
const PACKAGED: &str = "/usr/bin/septum";
const PROFILES: &str = "/etc/apparmor.d";
// Never from `PATH`, which may lead into a project.
const PARSER: &str = "/sbin/apparmor_parser";
const SUDO: &str = "/usr/bin/sudo";

pub fn restricts_namespaces() -> bool {
    fs::read_to_string("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
        .is_ok_and(|setting| setting.trim() == "1")
}

/// Installs and loads the profile for this binary, through `sudo` unless this is root.
pub fn install() -> Result<()> {
    let binary = env::current_exe()?;
    let (name, profile) = profile_for(&binary)?;
    if !rustix::process::geteuid().is_root() {
        let line = format!("{} doctor --fix", binary.display());
        report::remark(format_args!("installing an AppArmor profile needs root: sudo {line}"));
        let status = Command::new(SUDO).arg(&binary).args(["doctor", "--fix"]).status();
        ensure!(status.is_ok_and(|status| status.success()), "sudo failed. Run `{line}` as root");
        return Ok(());
    }
    // Only a profile that has loaded is kept: a bad one would fail AppArmor's service at each boot.
    let mut draft = tempfile::NamedTempFile::new_in(PROFILES)
        .with_context(|| format!("cannot write in {PROFILES}"))?;
    draft.write_all(profile.as_bytes())?;
    let parser =
        Command::new(PARSER).args(["--replace", "--skip-cache"]).arg(draft.path()).output();
    let parser = parser.with_context(|| format!("cannot run {PARSER}. Install `apparmor`"))?;
    let said = String::from_utf8_lossy(&parser.stderr);
    ensure!(parser.status.success(), "AppArmor refused the profile: {}", said.trim());
    let file = Path::new(PROFILES).join(name);
    draft.as_file().set_permissions(fs::Permissions::from_mode(0o644))?;
    draft.persist(&file)?;
    report::remark(format_args!(
        "installed the AppArmor profile {}: whatever is at {} may now use user namespaces",
        file.display(),
        binary.display()
    ));
    Ok(())
}

/// The name and text of a profile that applies to exactly this path.
fn profile_for(binary: &Path) -> Result<(String, String)> {
    let is_plain = |c: char| c.is_alphanumeric() || "/._-+@ ".contains(c);
    let path = binary.to_str().filter(|path| path.chars().all(is_plain)).with_context(|| {
        format!("AppArmor could read {binary:?} as a pattern. Move Septum to a plainer path")
    })?;
    let name = match path {
        PACKAGED => "septum".into(),
        _ => format!("septum{}", path.replace(|c: char| !c.is_ascii_alphanumeric(), "-")),
    };
    let profile = PROFILE.replace(&format!("septum \"{PACKAGED}\""), &format!("{name} \"{path}\""));
    Ok((name, profile))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_names_its_binary_and_nothing_wider() {
        assert_eq!(profile_for(PACKAGED.as_ref()).unwrap(), ("septum".into(), PROFILE.into()));
        let (name, profile) = profile_for("/home/a b/.cargo/bin/septum".as_ref()).unwrap();
        assert_eq!(name, "septum-home-a-b--cargo-bin-septum");
        assert!(profile.contains(&format!("profile {name} \"/home/a b/.cargo/bin/septum\" flags")));
        for path in ["/home/*/septum", "/a\" {}\n/septum", "/@{HOME}/septum", "/a\\x2a/septum"] {
            assert!(profile_for(path.as_ref()).is_err(), "{path}");
        }
    }
}
