"""Other sandboxes, as command prefixes. Each has no network, and its update check off."""

import subprocess

from .lab import BUILT, REPOSITORY, Lab

BUBBLEWRAP = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp --".split()
CRATES = {"sandlock": "sandlock-cli@0.9.0", "nono": "nono-cli@0.81.0"}
PACKAGES = ["@openai/codex@0.177.4", "@anthropic-ai/sandbox-runtime@0.0.84"]


def install(lab: Lab) -> None:
    """Installs them from their registries into the build directory, once."""
    cache = BUILT / "rivals"
    subprocess.run([REPOSITORY / "scripts/need", "socat:socat", "ripgrep:rg"], check=True)
    for program, crate in CRATES.items():
        if not (cache / "bin" / program).exists():
            subprocess.run(["cargo", "install", "--root", cache, crate], check=True)
    if not (cache / "node_modules").exists():
        subprocess.run(["npm", "install", "--silent", "--prefix", cache, *PACKAGES], check=True)
    # The build directory may be closed to the ordinary user.
    subprocess.run(["cp", "-aH", cache, lab.root], check=True)
    own = lab.root / "rivals"
    # Codex's own binary, without the Node script that npm puts in front of it.
    codex = next(path for path in own.glob("node_modules/**/vendor/**/codex") if path.is_file())

    lab.env |= {"NONO_NO_UPDATE_CHECK": "1", "DO_NOT_TRACK": "1"}
    system = [word for path in ["/usr", "/lib", "/lib64", "/bin", "/etc"] for word in ["-r", path]]
    system += ["-r", str(lab.home / ".gitconfig")]
    quiet = ["-c", "check_for_update_on_startup=false", "-c", "analytics.enabled=false"]
    lab.rivals |= {
        "sandlock": [f"{own}/bin/sandlock", "run", *system, "-w", "/dev/null", "-w", ".", "--"],
        "nono": [f"{own}/bin/nono", "run", "--silent", "--allow", ".", "--block-net", "--"],
        "codex": [str(codex), *quiet, "sandbox", "--"],
        "sandbox-runtime": [f"{own}/node_modules/.bin/srt"],
    }
