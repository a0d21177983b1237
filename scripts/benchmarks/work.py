"""Real work in the box, beside the same work outside."""

from .lab import RUN, Lab, make_files

# A translation unit that takes the compiler through the usual system headers.
SOURCE = """#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#define F(n) double NAME##n(double *v, int k) { double s = n; \\
  for (int i = 0; i < k; i++) for (int j = 0; j < i; j++) s += sin(v[i]) * v[j] / (s + j); \\
  printf("%f", s); return s; }
"""
FILE_WORK = "mkdir w; cd w; git init -q; tar xf ../files.tar; git add .; cd ..; rm -rf w"


def run(lab: Lab) -> None:
    lab.project()
    for unit in range(40):
        functions = "".join(f"F({n})\n" for n in range(30))
        (lab.cwd / f"u{unit}.c").write_text(SOURCE.replace("NAME", f"u{unit}_") + functions)
    (lab.cwd / ".gitignore").write_text("*.o\n*.so\n")
    (lab.cwd / "Makefile").write_text(
        "CFLAGS = -O2 -fPIC\nall.so: $(patsubst %.c,%.o,$(wildcard *.c))\n\tcc -shared -o $@ $^\n"
    )
    make = ["make", "-j2"]
    clean = dict.fromkeys(["none", "run"], "rm -f *.o *.so")
    times = lab.time({"none": make, "run": [*RUN, *make]}, runs=1, rounds=15, prepare=clean)
    lab.ratio("a compile of 40 C files / native", times["run"], times["none"], 1.05)

    lab.project()
    lab.sh(f"{make_files(10_000, 'd')}; tar cf files.tar d; rm -r d; echo files.tar > .gitignore")
    work = ["sh", "-ec", FILE_WORK]
    commands = {
        "none": work,
        "run": [*RUN, *work],
        "live": ["septum", "run", "--live", "--", *work],
    }
    times = lab.time(commands, runs=1, rounds=31, prepare=dict.fromkeys(commands, "sync"))
    name = "unpack, `git add` and delete 10,000 files"
    lab.ratio(f"{name}, live / native", times["live"], times["none"], 1.05)
    lab.output([*RUN, "true"])
    lab.ratio(f"{name}, staged / native", times["run"], times["none"], 1.5)

    if "sandlock" in lab.rivals:
        # Its stage fails at `git add` and at `rm -r`, so the two are compared on the rest.
        unpack = ["tar", "xf", "files.tar"]
        staged = [*lab.rivals["sandlock"][:-1], "--workdir", str(lab.cwd), "--"]
        commands = {"run": [*RUN, *unpack], "sandlock": [*staged, *unpack]}
        times = lab.time(commands, runs=1, rounds=3, prepare=dict.fromkeys(commands, "rm -rf d"))
        name = "unpack and apply 10,000 files: sandlock's stage / ours"
        lab.ratio(name, times["sandlock"], times["run"], at_least=3)
