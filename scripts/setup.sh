#!/bin/bash
# Installs what the build, the lab and the ramdisk need and this machine lacks. It starts no service.
# `full` adds what only the slow stories need. `rpm` and `fuzz` install only what the package and the fuzzer need.
set -euo pipefail

# dracut-core, because `dracut` would replace the host's own initramfs generator.
apt_packages=(python3-pip gcc libc6-dev make git ca-certificates curl shellcheck util-linux iproute2
    qemu-system-x86 ovmf seabios ipxe ipxe-qemu openssh-client tftp-hpa isc-dhcp-client
    mmdebstrap debian-archive-keyring fdisk e2fsprogs xfsprogs dosfstools mtools
    dracut-core busybox dropbear-bin zstd xz-utils kmod udev cpio xorriso rpmlint systemd-container groff-base
    nftables iptables acl attr openssl ipmitool chromium chromium-driver fonts-dejavu-core)
# script goes by its path: new Fedora has moved it from util-linux to util-linux-script.
# Untried. The names are Fedora's; apt and dpkg only fetch and unpack the lab's Debian guests.
dnf_packages=(python3-pip gcc glibc-devel make git-core ca-certificates curl ShellCheck util-linux iproute
    qemu-system-x86-core edk2-ovmf seabios-bin ipxe-bootimgs-x86 ipxe-roms-qemu openssh-clients
    tftp dhcp-client apt dpkg debian-keyring perl e2fsprogs xfsprogs dosfstools mtools
    dracut busybox dropbear zstd xz kmod systemd-udev cpio xorriso rpmlint systemd-container groff-base
    /usr/bin/script nftables iptables-nft iptables-legacy acl attr openssl ipmitool chromium chromedriver)
# For the dashboard's linter. Node may have come by other means.
command -v npm >/dev/null || apt_packages+=(npm) dnf_packages+=(npm)

apt_packaging=(gcc libc6-dev ca-certificates rpm zstd)
dnf_packaging=(gcc glibc-devel ca-certificates rpm-build zstd systemd-rpm-macros firewalld-filesystem)

goal=${1:-test}
if [[ $goal == rpm ]]; then
    apt_packages=() dnf_packages=()
    command -v cargo >/dev/null || dnf_packaging+=(cargo)
fi
apt_packages+=("${apt_packaging[@]}")
dnf_packages+=("${dnf_packaging[@]}")
if [[ $goal == full ]]; then
    apt_packages+=(qemu-system-arm qemu-efi-aarch64)
    dnf_packages+=(qemu-system-aarch64-core edk2-aarch64)
elif [[ $goal == fuzz ]]; then
    # libFuzzer is C++.
    apt_packages=(g++ ca-certificates) dnf_packages=(gcc-c++ ca-certificates)
fi

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

lacks_kernel() {
    [[ $goal != rpm && $goal != fuzz ]] || return 1
    for modules in /lib/modules/*; do
        [[ -e /boot/vmlinuz-${modules##*/} || -e $modules/vmlinuz ]] && return 1
    done
    return 0
}

lacking=()
if command -v apt-get >/dev/null && ! command -v dnf >/dev/null; then
    for package in "${apt_packages[@]}"; do
        [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || lacking+=("$package")
    done
    # SYSTEMD_OFFLINE keeps package scripts from starting units.
    apt=(env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1)
    # A host without a kernel is a container, which will never boot this one and needs no initrd for it.
    if lacks_kernel; then lacking+=(linux-image-amd64) && apt+=(INITRD=No); fi
    ((${#lacking[@]})) || exit 0
    apt+=(apt-get -q -o DPkg::Lock::Timeout=600)
    as_root "${apt[@]}" update || echo "setup: some package lists are stale; trying with them" >&2
    as_root "${apt[@]}" install -y --no-install-recommends "${lacking[@]}"
elif command -v dnf >/dev/null; then
    for package in "${dnf_packages[@]}"; do
        rpm -q --whatprovides "$package" >/dev/null || lacking+=("$package")
    done
    if lacks_kernel; then lacking+=(kernel-core kernel-modules); fi
    ((${#lacking[@]})) || exit 0
    echo "setup: the package list for dnf is untried" >&2
    as_root env SYSTEMD_OFFLINE=1 dnf install -y --setopt=install_weak_deps=False "${lacking[@]}"
else
    echo "setup: found neither apt-get nor dnf; install the equivalents of: ${apt_packages[*]}" >&2
    exit 1
fi
