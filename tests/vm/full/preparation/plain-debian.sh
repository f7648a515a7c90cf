#!/bin/bash
# A step that gives the lab's small guest what a plain Debian has: apt, fstab and swap. Its clock is then a year behind.
# $1 is the mirror's ADDRESS:PORT.
set -euo pipefail
cd "$MUSTER_SCRATCH"

fetch() {
    exec 3<>"/dev/tcp/${1%:*}/${1#*:}"
    printf 'GET /%s HTTP/1.0\r\n\r\n' "$2" >&3
    while read -r header <&3 && [[ $header != $'\r' ]]; do :; done
    cat <&3
}

fetch "$1" apt.tar | tar -x
lacking=()
for package in *.deb; do [[ -e /var/lib/dpkg/info/${package%.deb}.list || -e /var/lib/dpkg/info/${package%.deb}:amd64.list ]] || lacking+=("$package"); done
dpkg --install "${lacking[@]}"
echo "deb [signed-by=/etc/mirror.asc] http://$1/debian/ /" >/etc/apt/sources.list

fetch "$1" debian/systemd.deb >systemd.deb
dpkg-deb --fsys-tarfile systemd.deb | tar -xC / ./usr/lib/systemd/system-generators/systemd-fstab-generator
for file in /listed.swap /unit; do
    fallocate --length 16M $file
    chmod 600 $file
    mkswap $file
done
echo '/listed.swap none swap sw 0 0' >>/etc/fstab
printf '[Swap]\nWhat=/unit\n[Install]\nWantedBy=multi-user.target\n' >/etc/systemd/system/unit.swap
systemctl enable unit.swap
systemctl start unit.swap listed.swap.swap
[[ $(wc -l </proc/swaps) == 3 ]]

date --set '1 year ago'
