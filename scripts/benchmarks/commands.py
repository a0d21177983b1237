"""Deciding, recording and verifying."""

from .lab import RUN, Lab

EXECS = ["sh", "-c", "i=0; while [ $i -lt 1000 ]; do /bin/true; i=$((i + 1)); done"]


def run(lab: Lab) -> None:
    lab.project()
    rules = lab.root / "rules.toml"
    rules.write_text("version = 1\ncommands.deny = ['git push --force', 'terraform apply']\n")
    ruled = ["septum", "run", "--policy", str(rules), "--", *EXECS]
    times = lab.time({"none": EXECS, "run": [*RUN, *EXECS], "ruled": ruled}, runs=1, rounds=41)
    lab.ratio("1,000 audited execs / native", times["run"], times["none"], 1.15)
    lab.ratio("1,000 execs under command rules / native", times["ruled"], times["none"], 1.3)

    decisions = lab.output([lab.example("septum-policy", "decide")])
    slowest = max(int(line.split()[1]) for line in decisions.splitlines())
    lab.figure("a decision without Rego, slowest kind", slowest / 1000, " µs", 5)

    lab.sh("mkdir ../filled")
    key = lab.output([lab.example("septum-audit", "fill"), "../filled", "1000000"])
    verify = ["septum", "audit", "verify", "--file", "../filled/audit.jsonl", "--key", key]
    seconds = lab.time({"verify": verify}, runs=1, rounds=5)["verify"]
    lab.figure("`audit verify` of a million records", seconds, " s", 2)
    lab.figure("its peak resident memory", lab.peak_memory(verify), " MiB")
    lab.sh("rm -r ../filled")
