#!/bin/bash
# Times a start beside bubblewrap's, in turns, and prints the medians and what held the limits.
set -euo pipefail
export HOME PATH=/payload:$PATH
HOME=$(mktemp -d -p /var/tmp)
trap 'rm -rf "$HOME"' EXIT
mkdir ~/project
cd ~/project

timed() {
    local began=${EPOCHREALTIME/./}
    "${@:2}" </dev/null
    echo $((${EPOCHREALTIME/./} - began)) >>~/"$1"
}
median() { sort -n ~/"$1" | sed -n 16p; }

for _ in {1..31}; do
    timed ours septum run -- true
    timed theirs bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp -- true
done
mechanism=$(septum ls --json | grep -o 'cgroup v2[a-z ]*' | sort -u)
echo "$mechanism: $(median ours) µs, and bubblewrap $(median theirs) µs"
