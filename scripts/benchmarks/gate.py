"""Apply, undo and snapshots."""

from .lab import Lab, make_files

APPLY, UNDO = ["septum", "apply"], ["septum", "undo"]


def run(lab: Lab) -> None:
    lab.project(100_000)
    edit = "sh -c 'date +%N >> src/0/0/0/0.txt' 2> /dev/null"
    prepare = {"apply": f"septum run --hold -- {edit}", "undo": f"septum run -- {edit}"}
    times = lab.time({"apply": APPLY, "undo": UNDO}, runs=10, rounds=3, prepare=prepare)
    for name, seconds in times.items():
        lab.figure(f"`{name}` of one file among 100,000", seconds * 1000, " ms", 20)

    lab.project()
    prepare = {
        str(
            count
        ): f"rm -rf new; septum run --hold -- {make_files(count, 'new')} 2> /dev/null; sync"
        for count in (5_000, 50_000)
    }
    times = lab.time(dict.fromkeys(prepare, APPLY), runs=1, rounds=3, prepare=prepare)
    lab.figure("`apply` of 50,000 new files", times["50000"], " s", 1)
    lab.ratio("`apply` of 50,000 new files / of 5,000", times["50000"], times["5000"], 12)

    lab.project(10_000)
    live = ["septum", "run", "--live", "--", "true"]
    lab.output(live)
    start = ["septum", "start", "--live"]
    stop = {"start": "septum stop 2> /dev/null || true"}
    seconds = lab.time({"start": start}, runs=10, rounds=3, prepare=stop)["start"]
    lab.output(["septum", "stop"])
    lab.figure("a second `--live` start on 10,000 files", seconds * 1000, " ms", 100)
    seconds = lab.time({"live": live}, runs=10, rounds=3)["live"]
    lab.figure("the same from start to exit of `true`", seconds * 1000, " ms")
