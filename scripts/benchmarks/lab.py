"""A throwaway home, the means to time commands in it, and the table of figures."""

import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

Argv = Sequence[str]

REPOSITORY = Path(__file__).parents[2]
BUILT = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
RUN = ["septum", "run", "--"]
# Who the commands run as when the benchmark runs as root. No account has this id.
ORDINARY = 42_420


class Lab:
    """Commands run in `cwd`, as `user`, with `septum` on a clean `PATH`."""

    def __init__(self, septum: Path) -> None:
        # Not /tmp, which may be in memory.
        self.root = Path(tempfile.mkdtemp(prefix="septum-bench-", dir="/var/tmp"))
        self.root.chmod(0o755)
        self.bin = self.root / "bin"
        self.bin.mkdir()
        shutil.copy(septum, self.bin / "septum")
        self.rivals: dict[str, Argv] = {}
        self.missed = False
        self.env = {"PATH": f"{self.bin}:/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        self.become(ORDINARY if os.geteuid() == 0 else None)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        subprocess.run(["chmod", "-R", "u+rwX", self.root], check=False)
        shutil.rmtree(self.root)

    def become(self, user: int | None) -> None:
        """Goes on as `user`, or as the caller, in a new home."""
        self.user = user
        self.home = self.cwd = Path(tempfile.mkdtemp(prefix="home-", dir=self.root))
        if user is not None:
            os.chown(self.home, user, user)
        self.env["HOME"] = str(self.home)
        self.sh("git config --global user.name b; git config --global user.email b@example.com")
        self.sh("git config --global gc.auto 0; git config --global maintenance.auto false")

    def spawn(self, argv: Argv) -> "subprocess.Popen[str]":
        """Starts a command, with its input and output on pipes."""
        return subprocess.Popen(
            argv,
            cwd=self.cwd,
            env=self.env,
            user=self.user,
            group=self.user,
            extra_groups=None if self.user is None else [],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def output(self, argv: Argv) -> str:
        """Runs a command that must succeed."""
        process = self.spawn(argv)
        output, _ = process.communicate()
        if process.returncode != 0:
            raise SystemExit(f"{shlex.join(argv)} exited with {process.returncode}")
        return output.strip()

    def sh(self, script: str) -> str:
        return self.output(["bash", "-ec", script])

    def project(self, files: int = 20) -> Path:
        """Moves to a new git repository with this many files, 12.5 to a directory."""
        self.cwd = Path(self.output(["mktemp", "-dp", str(self.home)]))
        self.sh(f"git init -q -b main; {make_files(files)}; git add .; git commit -qm first; sync")
        return self.cwd

    def example(self, package: str, name: str) -> str:
        """Builds one of the workspace's examples, and puts it on `PATH`."""
        build = ["cargo", "build", "-q", "--release", "-p", package, "--example", name]
        subprocess.run(build, cwd=REPOSITORY, check=True)
        shutil.copy(BUILT / "release/examples" / name, self.bin)
        return name

    @contextmanager
    def started(self, *options: str) -> Iterator[str]:
        """A run that stays up."""
        run = self.output(["septum", "start", *options])
        try:
            yield run
        finally:
            self.output(["septum", "stop", run])

    def time(
        self,
        commands: Mapping[str, Argv],
        runs: int,
        rounds: int = 7,
        prepare: Mapping[str, str] | None = None,
    ) -> dict[str, float]:
        """Each command's median seconds. They take turns, so that drift hits all alike.

        `prepare` has scripts that run, untimed, before each run of the command of that name.
        """
        times: dict[str, list[float]] = {name: [] for name in commands}
        export = self.home / "times.json"
        for _ in range(rounds):
            for name, argv in commands.items():
                options = [f"--runs={runs}", f"--warmup={runs // 10}", f"--export-json={export}"]
                if prepare and name in prepare:
                    options += ["--prepare", shlex.join(["bash", "-ec", prepare[name]])]
                hyperfine = ["hyperfine", "-N", "--style=none", *options, shlex.join(argv)]
                self.sh(f"{shlex.join(hyperfine)} 2> ~/err || {{ cat ~/err >&2; exit 1; }}")
                times[name] += json.loads(export.read_text())["results"][0]["times"]
        return {name: statistics.median(samples) for name, samples in times.items()}

    def peak_memory(self, argv: Argv) -> float:
        """The most MiB that a command held."""
        return int(self.sh(f"command time -f %M {shlex.join(argv)} 2>&1 | tail -n1")) / 1024

    def figure(
        self,
        name: str,
        value: float,
        unit: str,
        at_most: float | None = None,
        at_least: float | None = None,
        source: str = "",
    ) -> None:
        """Prints a row, with the fingerprint of this user's latest run."""
        target, met = "", True
        if at_most is not None:
            target, met = f"≤ {at_most:g}{unit}", value <= at_most
        if at_least is not None:
            target, met = f"≥ {at_least:g}{unit}", value >= at_least
        self.missed |= not met
        verdict = target and ("met" if met else "**missed**")
        runs = json.loads(self.output(["septum", "ls", "--json"]))
        fingerprint = runs[0]["fingerprint"] if runs else ""
        shown = f"{value:.3g}" if value < 1000 else f"{value:.0f}"
        row = [name, shown + unit, target, verdict, source, fingerprint]
        print(f"| {' | '.join(row)} |", flush=True)

    def ratio(
        self,
        name: str,
        seconds: float,
        base: float,
        at_most: float | None = None,
        at_least: float | None = None,
    ) -> None:
        source = f"{duration(seconds)} / {duration(base)}"
        self.figure(name, seconds / base, "x", at_most, at_least, source)


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"


def make_files(count: int, under: str = "src") -> str:
    """A script that makes small files of distinct content, 12.5 to a directory."""
    program = f"""import os
for n in range({count}):
    d = n * 2 // 25
    path = f'{under}/{{d // 400}}/{{d // 20 % 20}}/{{d % 20}}'
    os.makedirs(path, exist_ok=True)
    with open(f'{{path}}/{{n}}.txt', 'w') as file: file.write(f'line {{n}}\\n' * 20)"""
    return shlex.join(["python3", "-c", program])
