"""From start to exit of a command that does nothing."""

import os
import re
from pathlib import Path

from .lab import ORDINARY, RUN, Lab

TRUE = [*RUN, "true"]


def run(lab: Lab) -> None:
    lab.project()
    rivals = {name: [*prefix, "true"] for name, prefix in lab.rivals.items()}
    times = lab.time({"none": ["true"], "run": TRUE, **rivals}, runs=20, rounds=9)
    # These two are close, so they get more turns.
    close = lab.time({"run": TRUE, "bubblewrap": rivals["bubblewrap"]}, runs=20, rounds=60)
    fastest = min(rivals, key=times.__getitem__)
    with lab.started() as up:
        ours = ["septum", "exec", up, "--", "true"]
        warm = lab.time({"exec": ours, fastest: rivals[fastest]}, runs=40)
    lab.ratio("`run` / no sandbox", times["run"], times["none"])
    cgroup = "cgroup" in lab.output(["septum", "log", up])
    lab.ratio("`run` / bubblewrap", close["run"], close["bubblewrap"], 1.25 if cgroup else 1)
    for name in list(rivals)[1:]:
        lab.ratio(f"{name} / `run`", times[name], times["run"], at_least=5 if name == "nono" else 1)
    lab.ratio(f"`exec` / the fastest rival's start ({fastest})", warm["exec"], warm[fastest], 0.5)
    memory(lab)

    small = lab.cwd
    large = lab.project(100_000)
    trees = {tree.name: ["env", "-C", str(tree), *TRUE] for tree in (small, large)}
    times = lab.time(trees, runs=20)
    more = (times[large.name] - times[small.name]) * 1000
    lab.figure("`run` among 100,000 files, over a small tree", more, " ms", 20)

    if os.geteuid() == 0:
        lab.become(None)
        lab.project()
        times = lab.time({"run": TRUE, "bubblewrap": rivals["bubblewrap"]}, runs=40)
        lab.ratio(
            "`run` / bubblewrap, as root with cgroups", times["run"], times["bubblewrap"], 1.25
        )
        lab.become(ORDINARY)


def memory(lab: Lab) -> None:
    with lab.spawn([*RUN, "sh", "-c", "find /usr > /dev/null 2>&1; echo; cat"]) as supervisor:
        assert supervisor.stdout
        supervisor.stdout.readline()
        status = Path(f"/proc/{supervisor.pid}/status").read_text()
        supervisor.communicate()
    peak = int(re.findall(r"VmHWM:\s*(\d+)", status)[0])
    lab.figure("the supervisor's peak resident memory", peak / 1024, " MiB", 10)
