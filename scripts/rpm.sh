#!/bin/bash
# Builds packages of this checkout, as it lies, into the folder OUT. Further arguments go to rpmbuild.
#
#   rpm.sh all OUT               the RPM, and a source RPM that builds offline
#   rpm.sh source OUT            only the source RPM
#   rpm.sh prebuilt OUT BINARY   only the RPM, round a binary that is built already
set -euo pipefail

usage() {
    echo "usage: $0 all|source OUT [OPTION…], or $0 prebuilt OUT BINARY [OPTION…]" >&2
    exit 2
}

(($# >= 2)) || usage
what=$1 out=$(realpath -m "$2")
shift 2
case $what in
all) goal=(-ba) ;;
source) goal=(-bs) ;;
prebuilt)
    (($#)) || usage
    goal=(-bb --define "prebuilt $(realpath -e "$1")")
    shift
    ;;
*) usage ;;
esac
cd "$(dirname "$0")/.."

version=$(sed -n 's/^Version: *//p' rpm.spec)
if ! grep -qxF "version = \"$version\"" Cargo.toml; then
    echo "rpm.spec has the version $version and Cargo.toml another; make them the same" >&2
    exit 1
fi

# Not below the checkout, where cargo would take the unpacked sources for a part of this workspace.
top=$(mktemp -d "${TMPDIR:-/var/tmp}/muster-rpm.XXXXXX")
trap 'rm -rf "$top"' EXIT
sources=$top/SOURCES name=muster-$version
mkdir -p "$out" "$sources"
pack=(tar --create --sort=name --owner=0 --group=0 --numeric-owner '--mode=u+rw,go=rX')

"${pack[@]}" --gzip --file "$sources/$name.tar.gz" --transform "s,^,$name/,S" --exclude=node_modules \
    .ci Cargo.lock Cargo.toml LICENSE Makefile README.md rpm.spec rustfmt.toml \
    daemon dashboard docs ipxe packaging scripts systemd templates tests
install -m 0644 systemd/muster.sysusers "$sources/"
install -m 0644 rpm.spec "$top/muster.spec"
cargo tree --quiet --locked --package muster --edges normal,no-proc-macro --prefix none --format '{p} {l}' \
    --target x86_64-unknown-linux-gnu --target aarch64-unknown-linux-gnu |
    sed -E '/^(muster(-core)? |$)/d; s/ \(\*\)$//; s/ v/ /; s,/, OR ,g' | LC_ALL=C sort -u >"$sources/$name-crates.txt"
if [[ $what != prebuilt ]]; then
    cargo vendor --quiet --locked --versioned-dirs --respect-source-config "$top/vendor" >/dev/null
    "${pack[@]}" --use-compress-program 'zstd -T0 -9 --long' --file "$sources/$name-vendor.tar.zst" -C "$top" vendor
fi
chmod 0644 "$sources"/*

# rpm knows neither a toolchain from rustup nor Debian's packages, and cargo refuses a Rust that is too old.
rpmbuild "${goal[@]}" --nodeps --define "_topdir $top" --define "_rpmdir $out" --define "_srcrpmdir $out" \
    --define '_build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' "$@" "$top/muster.spec"
