#!/bin/bash
# Sourced by the guest's scripts: any failure ends them, and is named.
set -eEuo pipefail
trap 'echo "FAILED in $0, line $LINENO: $BASH_COMMAND" >&2' ERR

# exits STATUS TEXT COMMAND…: the command must end with this status, having printed the text.
exits() {
    local said status=0
    said=$("${@:3}" 2>&1 </dev/null) || status=$?
    [[ $status == "$1" && $said == *"$2"* ]] && return
    echo "expected status $1 and '$2', got $status and: $said" >&2
    return 1
}

eventually() {
    for _ in {1..120}; do
        "$@" && return
        sleep 0.5
    done
    return 1
}
