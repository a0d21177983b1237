#!/bin/bash
# What only shows with cgroup v2, for an ordinary user: `cgroups.sh scope` or `cgroups.sh delegated`.
# shellcheck source=packaging/guest/checks.sh
. /payload/checks.sh
PATH=/payload:$PATH
cd "$(mktemp -d)"
before=$(cat /proc/$$/cgroup)

cgroup_of() { find /sys/fs/cgroup -type d -name "septum-$1" 2>&- || :; }
is_gone() { [[ -z $(cgroup_of "$1*") ]]; }
is_empty() { ! grep -qs 'populated 1' "$(cgroup_of "$1")/cgroup.events"; }

echo 'runs from one shell have limits of their own, and outlast each other'
first=$(septum start --memory 64MiB --pids 20)
second=$(septum start --memory 96MiB --cpus 0.5)
[[ $(cat "$(cgroup_of "$first")"/{memory.max,pids.max}) == $((64 << 20))$'\n'21 ]]
septum stop "$first"
eventually is_gone "$first"
limits=$(cgroup_of "$second")
[[ $(cat "$limits"/{memory.max,cpu.max}) == $((96 << 20))$'\n50000 100000' ]]

echo "they outlast a reload of the user's manager"
[[ $1 == delegated ]] || systemctl --user daemon-reload
[[ $(cat "$limits/memory.max") == $((96 << 20)) ]]

echo 'a pause is the freezer, and a supervisor killed meanwhile leaves nothing'
septum exec "$second" -- sh -c 'sleep 500 >/dev/null 2>&1 &'
septum pause "$second"
grep -q 'frozen 1' "$limits/cgroup.events"
parent() { ps -o ppid= -p "$1" | tr -d ' '; }
init=$(parent "$(sort -n "$limits/cgroup.procs" | head -n1)")
kill -KILL "$(parent "$init")"
eventually is_empty "$second"
septum ls >/dev/null
eventually is_gone "$second"

echo "the caller's own cap binds the run, and the caller ends up where it was"
capped=()
[[ $1 == delegated ]] || capped=(systemd-run --user --quiet --scope -p MemoryMax=300M)
exits 137 'memory limit' "${capped[@]}" septum run -- python3 -c 'b"x" * (500 << 20)'
exits 0 '' "${capped[@]}" septum run -- python3 -c 'b"x" * (100 << 20)'
[[ $(cat /proc/$$/cgroup) == "$before" ]]
[[ -z $(cat "/sys/fs/cgroup${before#0::}/cgroup.subtree_control") ]]
