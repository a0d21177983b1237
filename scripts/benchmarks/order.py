"""Writes the linker script that puts the functions of a start side by side.

The kernel maps a program's code 64 KiB at a time, on first use, in each process. Scattered through
the binary, these functions cost over a hundred such faults. A stale list only costs time.
"""

import re
from collections import Counter

from .lab import REPOSITORY, Lab

HEADER = "/* Written by `scripts/bench order`. */\nSECTIONS { .text.start : {\n"
FOOTER = "} } INSERT BEFORE .text;\n"
STARTS = """run=$(septum start)
for n in $(seq 1000); do septum run -- true; septum exec $run -- true; done
for n in $(seq 500); do septum run --allow-net 'GET example.test' -- true; done
septum stop $run"""


def run(lab: Lab) -> None:
    """Needs `perf`, and the right to sample."""
    lab.project()
    (lab.root / "starts").write_text(STARTS)
    events = "-e cpu-clock/period=40000/u -e page-faults/period=1/u"
    lab.sh(f"perf record -q {events} -o ~/perf.data bash {lab.root}/starts")
    symbols = lab.sh("perf script -i ~/perf.data --no-demangle --dsos septum -F ip,sym")
    names = {line.split()[-1] for line in symbols.splitlines()}
    sizes = Counter[str]()
    for symbol in map(str.split, lab.output(["nm", "-S", str(lab.bin / "septum")]).splitlines()):
        sizes[pattern(symbol[-1])] += int(symbol[1], 16) if len(symbol) == 4 else 0
    used = {pattern(name) for name in names if name.startswith(("_ZN", "_R"))}
    # A generic function's pattern takes in its unused instances too, so wide ones go last.
    patterns = sorted(used, key=lambda name: (sizes[name] // 4096, name))
    lines = "".join(f"*(.text*.{pattern})\n" for pattern in patterns)
    (REPOSITORY / "crates/septum/start.ld").write_text(HEADER + lines + FOOTER)


def pattern(symbol: str) -> str:
    """The symbol without the hashes that change from build to build."""
    return re.sub(r"17h[0-9a-f]{16}E.*", "17h*", re.sub(r"Cs\w{9,11}_(?=\d)", "Cs*_", symbol))
