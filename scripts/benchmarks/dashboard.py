"""The dashboard and the record commands on a log of a million records."""

import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.request import ProxyHandler, build_opener

from .lab import Lab

# The id that the `fill` example writes.
RUN = "0123456789ab"


def run(lab: Lab) -> None:
    lab.project()
    fill, state = lab.example("septum-audit", "fill"), lab.home / "filled"
    lab.env["SEPTUM_HOME"] = str(state)
    # A real run lends the filled log its entry in the register.
    lab.sh(f"""septum run -- true; cd {state}; real=$(ls runs); {fill} . 1000000
        mkdir runs/{RUN}; mv audit.jsonl runs/{RUN}
        sed s/$real/{RUN}/ runs/$real/run.jsonl > runs/{RUN}/run.jsonl""")
    commands = {name: ["septum", *name.split(), RUN] for name in ["why", "log", "audit verify"]}
    for name, seconds in lab.time(commands, runs=1, rounds=3).items():
        lab.figure(f"`{name} RUN` on a million records", seconds, " s")

    with lab.spawn(["septum", "ui"]) as ui:
        assert ui.stdout is not None
        api = f"{ui.stdout.readline().strip()}api/runs/{RUN}"
        try:
            measure(lab, api)
        finally:
            ui.terminate()
    del lab.env["SEPTUM_HOME"]
    lab.sh(f"rm -r {state}")


def measure(lab: Lab, api: str) -> None:
    opener = build_opener(ProxyHandler({}))

    def get(path: str) -> Any:
        return json.load(opener.open(f"{api}/{path}"))

    def timed(name: str, work: Callable[[], object], at_most: float | None = None) -> None:
        began = time.perf_counter()
        work()
        taken = 1000 * (time.perf_counter() - began)
        lab.figure(f"dashboard, a million records: {name}", taken, " ms", at_most)

    def count() -> None:
        while not get("activity")["complete"]:
            pass

    def scan(query: str) -> None:
        page = get(f"records?{query}")
        while not page["exhausted"]:
            page = get(f"records?{query}&before={page['from']}")

    timed("the newest rows", lambda: get("records"), 100)
    middle = get("records")["to"] // 2
    timed("rows from the middle", lambda: get(f"records?before={middle}"), 100)
    timed("counting them all", count)
    timed("a search through them all", lambda: scan("search=file7.c"))
    timed("the same for a word in every record but in no row", lambda: scan("search=default"))
    timed("finding the denials", lambda: scan("topic=denied"))
    # The page asks for all of this at once.
    with ThreadPoolExecutor() as pool:
        pool.submit(get, "audit")
        pool.submit(scan, "search=file7.c")
        timed("rows meanwhile, during a search and a check", lambda: get("records"), 100)
