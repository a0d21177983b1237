#!/bin/bash
# In a default container Septum refuses and names the options; with them it does the main job.
# shellcheck source=packaging/guest/checks.sh
. /payload/checks.sh

echo '{"bridge": "none", "iptables": false}' | install -D /dev/stdin /etc/docker/daemon.json
systemctl start docker
trap 'systemctl stop docker.socket docker containerd' EXIT
# The image borrows the guest's /usr.
tar -C / -c --no-recursion bin sbin lib lib64 etc etc/passwd etc/group | docker import - bare

# container OPTION… -- COMMAND…, with the home and the project on a volume.
container() {
    local options=()
    while [[ $1 != -- ]]; do options+=("$1") && shift; done
    docker run --rm --network none -v /usr:/usr:ro -v /payload:/payload:ro -v "$volume:/work" \
        -w /work -e TMPDIR=/work -e SEPTUM_HOME=/work/state -e PATH=/payload:/usr/bin \
        "${options[@]}" bare "${@:2}"
}
volume=$(mktemp -d)
chmod 777 "$volume"
seccomp=--security-opt=seccomp=unconfined
apparmor=--security-opt=apparmor=unconfined
paths=--security-opt=systempaths=unconfined

echo 'each option is needed'
for given in '' "$apparmor $paths" "$seccomp $paths" "$seccomp $apparmor"; do
    # shellcheck disable=SC2086 # It holds several words.
    exits 125 'systempaths=unconfined' container $given --user 1000 -- \
        sh -c 'mkdir -p project; cd project; septum run -- touch ran'
done
[[ ! -e $volume/project/ran ]]

echo 'a user who has no account in the image works in a project of their own'
install -d -o 4321 -g 4321 "$volume"/{mine,my-state}
container $seccomp $apparmor $paths --user 4321:4321 -v "$volume/mine:/project" -w /project \
    -v "$volume/my-state:/state" -e SEPTUM_HOME=/state -- septum run -- touch ran
[[ -e $volume/mine/ran ]]

for user in 1000 0; do
    container $seccomp $apparmor $paths --user $user -- bash /payload/main-job.sh
done
