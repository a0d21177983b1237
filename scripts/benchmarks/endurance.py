"""Many runs, and what they leave behind."""

import os
import time
from contextlib import suppress
from pathlib import Path

from .lab import ORDINARY, Lab
from .start import TRUE

READERS = ["ls", "ls --json", "log", "why", "log oldest", "audit verify"]


def run(lab: Lab) -> None:
    # Root is the one who has cgroups to leave behind.
    lab.become(None)
    lab.project()
    before = traces(lab)
    gathered = [lab.spawn(["septum", "run", "--", "sh", "-c", "echo; cat"]) for _ in range(200)]
    ready = sum(run.stdout is not None and run.stdout.readline() == "\n" for run in gathered)
    for run in gathered:
        run.communicate()
    ended = sum(run.returncode == 0 for run in gathered)
    lab.figure("runs up at once that ended well", min(ready, ended), "", at_least=200)

    lab.sh("septum run --name oldest -- true")
    lab.sh("for n in $(seq 10000); do septum run -- true; done")
    fresh = ["env", f"SEPTUM_HOME={lab.home}/fresh", *TRUE]
    times = lab.time({"fresh": fresh, "used": ["env", *TRUE]}, runs=40)
    lab.ratio("`run` after 10,000 runs / with no history", times["used"], times["fresh"], 1.1)
    readers = {name: ["septum", *name.split()] for name in READERS}
    for name, seconds in lab.time(readers, runs=3, rounds=3).items():
        lab.figure(f"`{name}` after 10,000 runs", 1000 * seconds, " ms")
    time.sleep(1)
    left = sorted(traces(lab) - before)
    name = "processes, mounts, cgroups and open files that they left"
    lab.figure(name, len(left), "", 0, source=", ".join(left[:3]))
    lab.become(ORDINARY if os.geteuid() == 0 else None)


def traces(lab: Lab) -> set[str]:
    found = set(Path("/proc/self/mountinfo").read_text().splitlines())
    found |= set(map(str, Path("/sys/fs/cgroup").rglob("septum-*")))
    for process in Path("/proc").glob("[0-9]*"):
        # It may have ended, or be closed to us.
        with suppress(OSError):
            for link in [process / "exe", *process.glob("fd/*")]:
                if link.readlink().is_relative_to(lab.root):
                    found.add(str(link))
    return found
