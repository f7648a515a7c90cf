# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Nothing is fetched unless kubeadm, kubelet or a container runtime is missing.

unfinished=/var/lib/muster-prepare.unfinished
family=
# shellcheck disable=SC2034 # For clock.sh and kernel.sh.
if [ -e /run/ostree-booted ]; then
    : # Its packages come with its image.
elif command -v apt-get >/dev/null; then
    family=apt time_package=$APT_TIME_PACKAGE modules_package=$APT_MODULES_PACKAGE
elif command -v dnf >/dev/null; then
    family=dnf time_package=$DNF_TIME_PACKAGE modules_package=$DNF_MODULES_PACKAGE
fi

# refuse_other PROGRAM ITS_VERSION
refuse_other() {
    case ${2#v} in
    "$VERSION" | "$VERSION"[.+-]*) ;;
    '') fail "the system's $1 does not tell its version; remove it from the image" ;;
    *) fail "the system has $1 $2 and the cluster's \`version\` is $VERSION; muster upgrades nothing, so change that or the image" ;;
    esac
}

# Sets `release`, which is the installed kubeadm's version.
refuse_other_versions() {
    release=
    if have kubeadm; then
        release=$(kubeadm version -o short) || true
        refuse_other kubeadm "$release"
    fi
    ! have kubelet || refuse_other kubelet "$(kubelet --version | awk '{ print $2 }')"
}

install_software() {
    if [ -e "$unfinished" ]; then "${family}_recover"; fi
    lacking=
    if ! have kubeadm || ! have kubelet; then
        for program in $PROGRAMS; do have "$program" || lacking="$lacking $program"; done
    fi
    runtime_lacks=
    have containerd || have crio || runtime_lacks=' containerd'
    if [ -n "$lacking$runtime_lacks" ]; then
        [ -n "$family" ] || fail "the system lacks$lacking$runtime_lacks, and muster knows only apt and dnf; add them to the image"
        touch "$unfinished"
        [ -z "$lacking" ] || install_kubernetes
        [ -z "$runtime_lacks" ] || { "${family}_install_containerd" && changed "installed containerd"; }
        add_time_daemon
    fi
    rm -f "$unfinished"
    [ -z "$family" ] || "${family}_hold"
}

install_kubernetes() {
    # Beside a kubeadm that is there, the rest is of just its version.
    wanted=${release:-$VERSION} && wanted=${wanted#v}
    case $wanted in *.*.*) pattern="$wanted-*" ;; *) pattern="$wanted.*" ;; esac
    "${family}_add_kubernetes"
    set --
    for program in $lacking; do
        if [ "$family" = apt ]; then set -- "$@" "$program=$pattern"; else set -- "$@" "$program-$pattern"; fi
    done
    "${family}_install" "$@" || {
        "${family}_hold"
        fail "cannot install$lacking $wanted from $PACKAGE_SOURCE; see above whether it lacks that \`version\`," \
            "\`package_key\` is not its key, or the distribution's own repositories are out of reach"
    }
    refuse_other_versions
    changed "installed$lacking $release"
}

cannot_read_repository() {
    fail "cannot read $1; see above whether the machine needs a route, DNS or the profile's \`proxy\`, or give the step $2"
}
