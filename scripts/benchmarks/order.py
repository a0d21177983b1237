"""Writes the linker script that puts the functions of a start side by side.

The kernel maps a program's code 64 KiB at a time, on first use, in each process. Scattered through
the binary, these functions cost over a hundred such faults. A stale list only costs time.
"""

import re
from bisect import bisect
from collections import Counter, defaultdict

from .lab import REPOSITORY, Lab

HEADER = """/* Written by `scripts/bench order`. */
SECTIONS { .text.start : {
*crt1.o(.text) *crtbegin*.o(.text .text.*) *(.text.main .text.septum_*)
"""
FOOTER = "} } INSERT BEFORE .text;\n"
EXECS = "sh -c 'for n in $(seq 10000); do /bin/true; done'"
RULES = 'version = 1\ncommands.deny = ["git push"]'
# What is sampled, the most pressing first.
WORK = [
    f"septum run -- {EXECS}",
    f"echo '{RULES}' > ~/rules; septum run --policy ~/rules -- {EXECS}",
    "for n in $(seq 2000); do septum run -- true; done",
    "run=$(septum start); for n in $(seq 2000); do septum exec $run -- true; done; septum stop",
    "for n in $(seq 1000); do septum run --allow-net 'GET example.test' -- true; done",
]


class Functions:
    """Those of a binary. Identical ones share an address."""

    def __init__(self, lab: Lab) -> None:
        self.names: defaultdict[int, list[str]] = defaultdict(list)
        self.sizes: dict[str, int] = {}
        for line in lab.output(["nm", "-Sn", str(lab.bin / "septum")]).splitlines():
            if found := re.fullmatch(r"(\w+) (\w+) [tT] (_(?:ZN|R)\S+)", line):
                self.names[int(found[1], 16)].append(found[3])
                self.sizes[found[3]] = int(found[2], 16)
        self.starts = list(self.names)

    def at(self, address: int) -> list[str]:
        start = self.starts[bisect(self.starts, address) - 1]
        return [name for name in self.names[start] if 0 <= address - start < self.sizes[name]]


def run(lab: Lab) -> None:
    """Needs `perf`, and the right to sample."""
    lab.project()
    functions = Functions(lab)
    used = dict.fromkeys(name for script in WORK for name in sample(lab, functions, script))
    idle = Counter[str]()
    for name, size in functions.sizes.items():
        idle[pattern(name)] += 0 if name in used else size
    # A pattern outlasts a change of compiler or dependencies. But a generic function's takes in its
    # unused instances too, so those that are used are named exactly, and their pattern goes last.
    close = [pattern(name) if idle[pattern(name)] < 512 else f"{name}*" for name in used]
    wide = sorted({pattern(name) for name in used}, key=lambda it: (idle[it] // 4096, it))
    lines = "".join(f"*(.text*.{line})\n" for line in dict.fromkeys(close + wide))
    (REPOSITORY / "crates/septum/start.ld").write_text(HEADER + lines + FOOTER)


def sample(lab: Lab, functions: Functions, script: str) -> list[str]:
    """The functions that the script runs: first those of the processes inside the box."""
    (lab.root / "work").write_text(script)
    events = "-e cpu-clock/period=25000/u -e page-faults/period=1/u"
    lab.sh(f"perf record -q {events} -o ~/perf.data bash {lab.root}/work")
    by_process: defaultdict[str, set[str]] = defaultdict(set)
    for line in lab.sh("perf script -i ~/perf.data --dsos septum -F pid,ip").splitlines():
        process, address = line.split()
        by_process[process].update(functions.at(int(address, 16)))
    inside = [names for names in by_process.values() if "septum_jail6inside" in "".join(names)]
    return sorted(set().union(*inside)) + sorted(set().union(*by_process.values()))


def pattern(symbol: str) -> str:
    """The symbol without the hashes that change from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", re.sub(r"Cs\w{9,11}_(?=\d)", "Cs*_", symbol))
