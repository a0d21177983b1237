#!/bin/sh
# Runs inside the guest's file tree while its image is built.
set -e
echo guest >/etc/hostname
echo '127.0.0.1 localhost guest' >/etc/hosts
: >/etc/resolv.conf

useradd --create-home --shell /bin/bash --password '*' user
mkdir -p /root/.ssh
ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519
install -D -m 644 /root/.ssh/id_ed25519.pub /home/user/.ssh/authorized_keys
echo "localhost $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/root/.ssh/known_hosts

systemctl enable guest.service
systemctl disable docker.service docker.socket containerd.service
systemctl mask serial-getty@ttyS0.service getty.target timers.target
