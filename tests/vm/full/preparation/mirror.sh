#!/bin/bash
# Turns /srv into two signed repositories: Debian's packages, and Kubernetes's as pkgs.k8s.io lays them out.
set -euo pipefail
gpg --quiet --batch --passphrase '' --quick-generate-key lab ed25519
gpg --export --armor >/key.asc

# pack NAME VERSION DEPENDS: of what is in /tree/NAME.
pack() {
    mkdir "/tree/$1/DEBIAN"
    printf 'Package: %s\nVersion: %s-1.1\nDepends: %s\nArchitecture: amd64\nMaintainer: none\nDescription: none\n' "$@" \
        >"/tree/$1/DEBIAN/control"
    dpkg-deb -Znone --build "/tree/$1" "$1.deb"
}

publish() {
    for package in *.deb; do
        dpkg-deb --field "$package"
        printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$package" "$(wc -c <"$package")" "$(sha256sum <"$package" | cut -c 1-64)"
    done >Packages
    printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c 1-64)" "$(wc -c <Packages)" |
        gpg --clearsign >InRelease
}

mkdir -p /srv/debian /srv/core:/stable:/v1.34/deb /tree/kubernetes-cni/opt/cni/bin
cd /srv/debian
tar -xf /debian.tar
dpkg-deb --extract containernetworking-plugins.deb /plugins
publish

cd /srv/core:/stable:/v1.34/deb
mv /plugins/usr/lib/cni/{bridge,host-local,loopback} /tree/kubernetes-cni/opt/cni/bin
for program in kubeadm kubelet kubectl; do install -D -t /tree/$program/usr/bin /$program; done
mkdir -p /tree/kubelet/usr/lib/systemd/system
cat >/tree/kubelet/usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
ConditionPathExists=/var/lib/kubelet/config.yaml
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS
Restart=always
[Install]
WantedBy=multi-user.target
END
version=$(/kubeadm version -o short)
pack kubernetes-cni 1.7.1 libc6
pack kubelet "${version#v}" 'iptables, kubernetes-cni'
pack kubeadm "${version#v}" libc6
pack kubectl "${version#v}" libc6
publish
