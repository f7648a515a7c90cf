# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# EL and Fedora. Every option here is the same in dnf 4 and 5.

dnf_install() { dnf -y --setopt=install_weak_deps=False install "$@"; }

# A killed dnf has either installed a package or not, and is simply asked again.
dnf_recover() { :; }

# dnf_add ID MODE TEXT KEY. Fails if the repository cannot be read, and then leaves none to fail every later dnf.
dnf_add() {
    [ -z "$4" ] || put 644 "/etc/pki/rpm-gpg/$1.asc" "$4"
    put "$2" "/etc/yum.repos.d/$1.repo" "$3"
    dnf -y --refresh --repo="$1" --setopt="$1.skip_if_unavailable=False" makecache && return 0
    rm "/etc/yum.repos.d/$1.repo"
    return 1
}

dnf_add_kubernetes() {
    dnf_add muster-kubernetes "$SOURCES_MODE" "$DNF_KUBERNETES" "$PACKAGE_KEY" ||
        cannot_read_repository "$PACKAGE_SOURCE/rpm" "a \`package_mirror\`"
}

# Fedora and EPEL have it. EL itself does not, so Docker's build is the last resort.
dnf_install_containerd() {
    package=$(dnf -qy repoquery --queryformat '%{name}\n' containerd containerd.io | grep -m 1 '^containerd') || {
        # shellcheck source=/dev/null
        major=$(. /etc/os-release && echo "${VERSION_ID%%.*}")
        dnf_add muster-containerd "$CONTAINERD_MODE" "$(printf %s "$DNF_CONTAINERD" | sed "s/\$releasever/$major/")" "$CONTAINERD_KEY" ||
            cannot_read_repository "$CONTAINERD_SOURCE" "a \`containerd_mirror\`"
        package=containerd.io
    }
    dnf_install "$package" || fail "cannot install $package; see above whether \`containerd_key\` is not its key," \
        "or the distribution's own repositories are out of reach"
}

dnf_hold() {
    file=/etc/yum.repos.d/muster-kubernetes.repo
    [ -e "$file" ] && ! grep -q '^exclude=' "$file" || return 0
    echo "exclude=$DNF_HELD" >>"$file"
    changed "held $DNF_HELD"
}
