#!/bin/bash
# The package installs, does the main job for a user who logs in, and leaves nothing when removed.
# shellcheck source=packaging/guest/checks.sh
. /payload/checks.sh

dpkg --install /payload/septum.deb
ssh -n user@localhost bash /payload/main-job.sh
exits 0 'allow-net' man septum-run
exits 0 '_septum' bash -c '. /usr/share/bash-completion/completions/septum; complete -p septum'
if [[ -e /etc/apparmor.d/abi/4.0 ]]; then
    exits 0 'septum (unconfined)' cat /sys/kernel/security/apparmor/profiles
fi
systemctl reload apparmor

dpkg --remove septum
exits 1 '' grep '^septum ' /sys/kernel/security/apparmor/profiles
[[ ! -e /etc/apparmor.d/septum && ! -e /usr/bin/septum ]]
