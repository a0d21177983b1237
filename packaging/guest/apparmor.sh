#!/bin/bash
# `septum doctor --fix` against a real AppArmor 4. Only Ubuntu's kernel has the restriction itself,
# so its switch is a file mounted over /proc, and its effect a profile that allows no capability.
# shellcheck source=packaging/guest/checks.sh
. /payload/checks.sh
if [[ ! -e /etc/apparmor.d/abi/4.0 ]]; then
    echo 'SKIPPED: this needs AppArmor 4, as in --release trixie'
    exit
fi

bin='/opt/my tools'
install -D -t "$bin" /payload/septum
install -d -o user /home/user/project
cd /home/user/project
cat >/run/restriction <<'END'
abi <abi/4.0>,
profile restricted /opt/** flags=(attach_disconnected) {
  userns, file, network, unix, signal, ptrace, mount, umount, pivot_root,
}
END

as_user=(setpriv --reuid user --regid user --init-groups --reset-env env "PATH=$bin:/usr/bin")
restricted() {
    unshare --mount sh -ec 'mount -t tmpfs none /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns; exec "$@"' - "$@"
}

apparmor_parser --replace /run/restriction
exits 125 'septum doctor --fix' restricted "${as_user[@]}" septum run -- touch ran
[[ ! -e ran ]]
# The real restriction spares root.
apparmor_parser --remove /run/restriction
exits 0 'installed the AppArmor profile' restricted "$bin/septum" doctor --fix
apparmor_parser --replace /run/restriction
"${as_user[@]}" bash /payload/main-job.sh

echo 'the profile is loaded at boot too, and the workload gains no namespace by it'
apparmor_parser --remove /etc/apparmor.d/septum-*
exits 125 'cannot' "${as_user[@]}" septum run -- true
systemctl reload apparmor
exits 0 '(unconfined)' "${as_user[@]}" septum run -- cat /proc/self/attr/current
exits 1 'not permitted' "${as_user[@]}" septum run -- unshare --user true

echo 'an ordinary user is taken through sudo'
echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
install /payload/septum /usr/local/bin
# The trials that follow fail, since the mounted switch keeps a box from having a /proc.
exits 1 'installed the AppArmor profile' restricted "${as_user[@]}" /usr/local/bin/septum doctor --fix
rm /etc/sudoers.d/user /usr/local/bin/septum
