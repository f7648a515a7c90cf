#!/bin/bash
# mirror.sh deb|rpm: makes /srv/mirror as pkgs.k8s.io is laid out, and serves it at https://localhost:8443.
# Its packages hold links to the real programs, which are of 1.34.3 whatever a package says.
set -euo pipefail
folder=/srv/mirror/core:/stable:/v1.34/$1
mkdir -p "$folder"
cd "$folder"
for name in other lab; do
    gpg --quiet --batch --passphrase '' --quick-generate-key $name ed25519
    gpg --export --armor $name >/$name.asc
done

# contents NAME: fills /tmp/tree.
contents() {
    rm -rf /tmp/tree
    mkdir -p /tmp/tree/usr/{bin,share,lib/systemd/system}
    case $1 in
    kube*) ln -s "/lab/kubernetes/$1" /tmp/tree/usr/bin/ ;;
    containerd.io)
        ln -s /lab/containerd /tmp/tree/usr/bin/
        mkdir -p /tmp/tree/etc/containerd
        echo 'disabled_plugins = ["cri"]' >/tmp/tree/etc/containerd/config.toml
        ;;
    chrony) mkdir /tmp/tree/etc && echo 'pool pool.invalid iburst' >/tmp/tree/etc/chrony.conf ;;
    *) touch "/tmp/tree/usr/share/$1" ;;
    esac
    case $1 in kubelet | chrony)
        printf '[Service]\nExecStart=/usr/bin/%s\n[Install]\nWantedBy=multi-user.target\n' "$1" >"/tmp/tree/usr/lib/systemd/system/$1.service"
        ;;
    esac
}

deb() {
    contents "$1"
    mkdir /tmp/tree/DEBIAN
    printf 'Package: %s\nVersion: %s-1.1\nArchitecture: all\nMaintainer: none\nDescription: none\n' "$1" "$2" >/tmp/tree/DEBIAN/control
    dpkg-deb -Znone --build /tmp/tree "$1_$2.deb"
    cat /tmp/tree/DEBIAN/control >>Packages
    printf 'Filename: %s\nSize: %s\nSHA256: %s\n\n' "$1_$2.deb" "$(wc -c <"$1_$2.deb")" "$(sha256sum <"$1_$2.deb" | cut -c 1-64)" >>Packages
}

rpm() {
    contents "$1"
    {
        printf 'Name: %s\nVersion: %s\nRelease: %s\nSummary: none\nLicense: none\nBuildArch: noarch\nAutoReqProv: no\n' "$1" "$2" "${3:-150500.1.1}"
        printf '%%description\nnone\n%%install\ncp -a /tmp/tree/. %%{buildroot}\n%%files\n'
        find /tmp/tree ! -type d -printf '/%P\n'
    } >/tmp/spec
    rpmbuild --quiet -bb --define "_rpmdir $PWD" --define '__os_install_post %{nil}' /tmp/spec
}

publish_rpms() {
    rpmsign --define '_gpg_name lab' --addsign noarch/*.rpm
    createrepo_c --quiet --no-database .
}

for program in kubeadm kubelet kubectl; do
    "$1" $program 1.34.3
    "$1" $program 1.34.30
done
if [ "$1" = deb ]; then
    printf 'Date: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <Packages | cut -c 1-64)" "$(wc -c <Packages)" |
        gpg --local-user lab --clearsign >InRelease
    cp /lab.asc Release.key
else
    rpm chrony 4.6
    rpm kernel-modules-extra 6.12.0 55.el10
    publish_rpms
    cp /lab.asc repodata/repomd.xml.key
    mkdir -p "/srv/mirror/linux/centos/9/$(uname -m)/stable"
    cd "/srv/mirror/linux/centos/9/$(uname -m)/stable"
    rpm containerd.io 1.7.24
    publish_rpms
    cp /lab.asc /srv/mirror/linux/centos/gpg
fi

openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost \
    -keyout /lab/mirror.key -out /lab/mirror.crt
cat /lab/mirror.crt >>/etc/ssl/certs/ca-certificates.crt
cp /lab/mirror.crt "/etc/ssl/certs/$(openssl x509 -hash -noout -in /lab/mirror.crt).0"
echo '127.0.0.1 localhost' >/etc/hosts
cd /srv/mirror
python3 -c '
import http.server, os, ssl
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("/lab/mirror.crt", "/lab/mirror.key")
http.server.SimpleHTTPRequestHandler.protocol_version = "HTTP/1.1"
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8443), http.server.SimpleHTTPRequestHandler)
server.socket = tls.wrap_socket(server.socket, server_side=True)
if not os.fork():
    server.serve_forever()' </dev/null >/lab/requests 2>&1
