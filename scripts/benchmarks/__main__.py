"""The command line of `scripts/bench`."""

import argparse
import importlib
import os
import platform
import shlex
import sys
from pathlib import Path

from . import GROUPS, rivals
from .lab import Lab


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Prints a Markdown table of figures, and exits 1 if one misses its target.",
    )
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}")
    parser.add_argument(
        "--rivals",
        action="store_true",
        help="install sandlock, nono, Codex and sandbox-runtime, and time them too",
    )
    parser.add_argument(
        "--rival",
        action="append",
        default=[],
        metavar="NAME=PREFIX",
        help="also time this command prefix",
    )
    options = parser.parse_args()
    if unknown := set(options.groups) - {*GROUPS, "order"}:
        parser.error(f"no such group: {', '.join(unknown)}")

    with Lab(Path(os.environ["SEPTUM"])) as lab:
        lab.rivals["bubblewrap"] = rivals.BUBBLEWRAP
        if options.rivals:
            rivals.install(lab)
        for rival in options.rival:
            name, _, prefix = rival.partition("=")
            lab.rivals[name] = shlex.split(prefix)
        print(f"Linux {platform.release()}, {os.cpu_count()} cores\n")
        print("| figure | measured | target | | from | fingerprint |\n|---|---|---|---|---|---|")
        for group in options.groups or GROUPS:
            importlib.import_module(f".{group}", __package__).run(lab)
        return int(lab.missed)


sys.exit(main())
