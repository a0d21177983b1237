#!/bin/bash
# What runs in the guest, as root. Each `case_NAME` stops at its first failure.
cd /payload || exit
read -ra cases <cases.txt
read -ra filters <filters.txt

# The registries need a network. Chromium and the hiding of 20,000 files are too slow in emulation.
left_out=(registries:: headless_chromium thousands_of_hidden_files)

# suite MECHANISM WRAPPER…: runs the tests through the wrapper, expecting their limits to be held so.
suite() {
    "${@:2}" env SEPTUM_TEST_BINARY=/payload/septum "SEPTUM_TEST_LIMITS=$1" \
        "/payload/${tests:-run}" --color never "${left_out[@]/#/--skip=}" "${filters[@]}"
}

over_ssh() { ssh -n user@localhost "${@@Q}"; }
in_service() { systemd-run --quiet --wait --pipe --collect --uid user "$@" </dev/null 2>&1 | cat; }

case_scope() {
    suite 'systemd scope' over_ssh
    over_ssh bash /payload/cgroups.sh scope
}

case_delegated() {
    suite 'delegated subtree' in_service -p Delegate=yes
    in_service -p Delegate=yes -p MemoryMax=300M bash /payload/cgroups.sh delegated
}

# An old Landlock leaves more of a live tree's guarding to Septum.
case_live() { tests=live suite '' over_ssh; }

# A service with neither delegation nor a user's manager to ask.
case_watchdog() {
    systemctl stop "user@$(id -u user)"
    suite watchdog in_service
}

# The tests then act as root and as uid 42420, who gets a manager as if logged in.
case_root() {
    useradd --uid 42420 tests
    trap 'systemctl stop user@42420; userdel tests' EXIT
    systemctl start user@42420
    suite 'systemd scope'
}

case_docker() { bash docker.sh; }
case_apparmor() { bash apparmor.sh; }
case_deb() { bash deb.sh; }

# A start in a systemd scope and in a delegated service, each beside bubblewrap. It is never run unasked.
case_start() {
    over_ssh bash /payload/start.sh
    in_service -p Delegate=yes bash /payload/start.sh
}

# For looking around. It is never run unasked.
case_shell() { bash -i; }

leaves_no_cgroup() {
    for _ in {1..30}; do
        [[ $(find /sys/fs/cgroup -name 'septum-*' 2>&-) ]] || return 0
        sleep 1
    done
    find /sys/fs/cgroup -name 'septum-*' -printf 'left behind: %p\n'
    return 1
}

if ((${#cases[@]} == 0)); then
    cases=(scope delegated live watchdog root docker apparmor)
    [[ ! -e septum.deb ]] || cases+=(deb)
fi
echo "guest: Linux $(uname -r), $(systemctl --version | head -n1)"
failed=()
for name in "${cases[@]}"; do
    echo "guest: $name"
    # Not in a condition, where `set -e` would have no effect.
    (set -eo pipefail; "case_$name"; leaves_no_cgroup)
    status=$?
    ((status == 0)) || failed+=("$name")
done
if ((${#failed[@]})); then echo "guest: failed: ${failed[*]}"; else echo 'guest: every case passed'; fi
# The console is slower than the reboot that follows.
sleep 1
