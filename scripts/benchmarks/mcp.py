"""The tool server beside the reference filesystem server, and the price of recording."""

import json
import shutil
import statistics
import subprocess
import time
from collections.abc import Mapping

from .lab import BUILT, REPOSITORY, RUN, Argv, Lab

REFERENCE = "@modelcontextprotocol/server-filesystem"
VERSION = "2026.8.31"
OURS = ["septum", "mcp"]

Call = tuple[str, Mapping[str, object]]


class Client:
    """Times a call from its first byte out to its last byte back. Parsing is not timed."""

    def __init__(self, lab: Lab, server: Argv) -> None:
        self.server = lab.spawn(server)
        who = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": who}
        self.exchange({"id": 0, "method": "initialize", "params": hello})
        self.exchange({"method": "notifications/initialized"})

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.server.communicate()

    def exchange(self, message: Mapping[str, object]) -> tuple[str, float]:
        assert self.server.stdin and self.server.stdout
        line = json.dumps({"jsonrpc": "2.0", **message}) + "\n"
        began = time.perf_counter()
        self.server.stdin.write(line)
        self.server.stdin.flush()
        response = self.server.stdout.readline() if "id" in message else ""
        return response, time.perf_counter() - began

    def call(self, tool: str, arguments: Mapping[str, object]) -> float:
        params = {"name": tool, "arguments": arguments}
        response, seconds = self.exchange({"id": 1, "method": "tools/call", "params": params})
        if json.loads(response)["result"].get("isError"):
            raise SystemExit(f"{tool} failed: {response}")
        return seconds


def run(lab: Lab) -> None:
    reference = install(lab)
    project = lab.project()
    source = (REPOSITORY / "LICENSE").read_text() * 10
    for size in (1, 40):
        (project / f"{size}.txt").write_text(source[: size << 10])
    read = {"path": f"{project}/1.txt"}

    ready = [first_call(lab, OURS, ("read_file", read)) for _ in range(60)]
    lab.figure("`mcp`, from start to the first result", statistics.median(ready) * 1000, " ms", 15)
    with Client(lab, OURS) as ours, Client(lab, [*reference, str(project)]) as theirs:
        for size in (1, 40):
            read = {"path": f"{project}/{size}.txt"}
            times = race({ours: ("read_file", read), theirs: ("read_text_file", read)})
            lab.ratio(f"`read_file`, {size} KiB / the reference server", *times, 0.5)
        write = [{"path": f"{project}/{name}", "content": source[:4096]} for name in "ab"]
        times = race({ours: ("write_file", write[0]), theirs: ("write_file", write[1])})
        lab.ratio("`write_file`, 4 KiB / the reference server", *times)

    read = {"path": f"{project}/1.txt"}
    with (
        Client(lab, [*reference, str(project)]) as bare,
        Client(lab, [*OURS, *shown(reference), "--wrap", "--", *reference, "."]) as wrapped,
    ):
        times = race({wrapped: ("read_text_file", read), bare: ("read_text_file", read)})
        lab.ratio("the reference server under `--wrap` / alone", *times)
    large_tree(lab)


def large_tree(lab: Lab) -> None:
    lab.project(10_000)
    search(lab, "a text", "line 9999$")
    # No text in this one could be looked for first.
    search(lab, "a pattern", r"[a-z]+\s[09]{4}$")

    grep = ["grep", "-rn", "--exclude-dir=.git", "line 9999$", "."]
    commands = {"run": [*RUN, *grep], "record": ["septum", "run", "--record", "--", *grep]}
    # Without an earlier recording, no content is shared.
    commands["first"] = commands["record"]
    commands["replay"] = ["septum", "replay"]
    commands["copy"] = ["sh", "-c", "cp -a . ../copy && rm -rf ../copy"]
    forget = {"first": "rm -f ~/.local/state/septum/projects/*/latest-recording"}
    times = lab.time(commands, runs=1, rounds=5, prepare=forget)
    lab.ratio("`run --record` / `run`, of `grep -r` in those files", times["record"], times["run"])
    lab.ratio("the same for a project's first recording", times["first"], times["run"])
    lab.ratio("`replay` / `run`, of that `grep`", times["replay"], times["run"])
    lab.ratio("`replay` / copying and removing the tree", times["replay"], times["copy"])


def search(lab: Lab, kind: str, pattern: str) -> None:
    """A session's first search also fills the kernel's caches for the box's view of the tree."""
    grep = ["grep", "-rnE", "--exclude-dir=.git", pattern, "."]
    first, later, theirs = [], [], []
    for _ in range(5):
        with Client(lab, OURS) as ours:
            first.append(ours.call("search", {"pattern": pattern}))
            later += [ours.call("search", {"pattern": pattern}) for _ in range(3)]
        for _ in range(3):
            # Into a pipe: with its output on /dev/null, grep stops at the first match.
            began = time.perf_counter()
            lab.output(grep)
            theirs.append(time.perf_counter() - began)
    name, base = f"`search` for {kind} in 10,000 files / `grep -r`", statistics.median(theirs)
    lab.ratio(name, statistics.median(later), base, 1)
    lab.ratio("the same for a session's first search", statistics.median(first), base)


def first_call(lab: Lab, server: Argv, call: Call) -> float:
    began = time.perf_counter()
    with Client(lab, server) as client:
        client.call(*call)
        return time.perf_counter() - began


def race(calls: Mapping[Client, Call]) -> tuple[float, float]:
    """The median seconds of two calls. They take turns, and the first turn lets Node warm up."""
    times: dict[Client, list[float]] = {client: [] for client in calls}
    for turn in range(8):
        for client, call in calls.items():
            samples = [client.call(*call) for _ in range(200 if turn else 2000)]
            times[client] += samples if turn else []
    first, second = map(statistics.median, times.values())
    return first, second


def shown(reference: Argv) -> list[str]:
    """The option that lets a box read the reference server."""
    return ["--read", reference[1].partition("/node_modules/")[0]]


def install(lab: Lab) -> list[str]:
    """Installs the reference server into the build directory, once, and gives its command."""
    subprocess.run([REPOSITORY / "scripts/need", "nodejs:node", "npm:npm"], check=True)
    cache = BUILT / f"server-filesystem-{VERSION}"
    if not (cache / "node_modules").exists():
        npm = ["npm", "install", "--silent", "--ignore-scripts", "--prefix", str(cache)]
        subprocess.run([*npm, f"{REFERENCE}@{VERSION}"], check=True)
    # The build directory may be closed to the ordinary user.
    own = shutil.copytree(cache, lab.root / cache.name, symlinks=True)
    return ["node", f"{own}/node_modules/{REFERENCE}/dist/index.js"]
