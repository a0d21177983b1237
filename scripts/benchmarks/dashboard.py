"""The dashboard and the record commands on a log of a million records."""

import json
import time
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

    def since(began: float, name: str) -> None:
        lab.figure(f"dashboard, a million records: {name}", 1000 * (time.time() - began), " ms")

    began = time.time()
    end = get("records")["to"]
    since(began, "the newest rows")
    began = time.time()
    while not get("activity")["complete"]:
        pass
    since(began, "counting them all")
    began, page = time.time(), {"from": end, "exhausted": False}
    while not page["exhausted"]:
        page = get(f"records?search=file7.c&before={page['from']}")
    since(began, "a search through them all")
