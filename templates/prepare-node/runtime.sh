# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# The container runtime, and what containerd and CRI-O have in common.

# It outlasts a try that ends between a change and the restart.
stale=/run/muster-prepare.restart

# Prints what the runtime's sandbox image should be, given what it is.
sandbox_image() {
    case $IMAGE_REPOSITORY:$1 in
    :registry.k8s.io/* | :k8s.gcr.io/* | :) ;;
    # The image's maker knew the cluster's registry, and muster does not.
    :*) echo "$1" && return 0 ;;
    esac
    repository=${IMAGE_REPOSITORY:-registry.k8s.io}
    kubeadms=$(kubeadm config images list --kubernetes-version "$release" --image-repository "$repository" 2>"$MUSTER_SCRATCH/said" |
        grep '/pause:') || fail "kubeadm names no sandbox image: $(cat "$MUSTER_SCRATCH/said")" >&2
    if [ "$1" != "$kubeadms" ] && [ "${1%/pause:*}" = "$repository" ] && "${runtime}_has_image" "$1"; then
        echo "$1"
    else
        echo "$kubeadms"
    fi
}

# Network plugins inherit it, and must reach the cluster's services directly.
give_runtime_the_proxy() {
    [ -n "${MUSTER_PROXY-}" ] || return 0
    # Apart from the unit, whose settings every user can read: the URL may hold a password.
    file=/etc/muster-proxy.env unit=/etc/systemd/system/$runtime.service.d/muster-proxy.conf
    text=$(
        for name in http_proxy https_proxy HTTP_PROXY HTTPS_PROXY; do printf '%s="%s"\n' $name "$MUSTER_PROXY"; done
        for name in no_proxy NO_PROXY; do printf '%s="%s"\n' $name "$no_proxy"; done
    )
    [ "$(cat $file 2>/dev/null)" != "$text" ] || [ ! -e "$unit" ] || return 0
    touch "$stale"
    put 600 $file "$text"
    put 644 "$unit" "$(printf '[Service]\nEnvironmentFile=%s' $file)"
    changed "gave $runtime the proxy"
}

refuse_other_kubelet_driver() {
    for file in /etc/default/kubelet /etc/sysconfig/kubelet; do
        driver=$(sed -n 's/^[^#]*--cgroup-driver[= ]\([a-z]*\).*/\1/p' $file 2>/dev/null) || true
        [ "${driver:-$CGROUP_DRIVER}" = "$CGROUP_DRIVER" ] ||
            fail "$file gives kubelet the cgroup driver $driver and the runtime is to have $CGROUP_DRIVER; remove --cgroup-driver there"
    done
}

# Its pods depend on how the runtime is set, so that is only looked at.
check_joined_runtime() {
    kubelets=$(sed -n 's/^cgroupDriver: *//p' /var/lib/kubelet/config.yaml 2>/dev/null) || true
    driver=$("${runtime}_driver")
    [ "${kubelets:-$driver}" = "$driver" ] ||
        warn "kubelet has the cgroup driver $kubelets and $runtime has $driver; drain the node, and make them agree"
    echo "this node has joined, so $runtime stays as it is"
}

runtime_failed() {
    journalctl --unit "$runtime" --lines 15 --no-pager --output cat || true
    fail "$*; mend what its journal says above, and resume"
}

prepare_runtime() {
    runtime=containerd
    if have crio && { ! have containerd || is_active crio; }; then runtime=crio; fi
    if is_joined; then
        check_joined_runtime
        return 0
    fi
    [ "$runtime" = containerd ] || ! is_active containerd ||
        fail "both CRI-O and containerd run, and kubeadm will not choose; disable one in the image"
    refuse_other_kubelet_driver
    give_runtime_the_proxy
    enable_unit "$runtime"
    # Only one that runs can say which images it has. Its settings may be why it does not.
    is_active "$runtime" || systemctl start "$runtime" || touch "$stale"
    "configure_$runtime"
    if [ -e "$stale" ]; then
        systemctl daemon-reload
        systemctl restart "$runtime" || runtime_failed "$runtime does not start"
        rm "$stale"
    fi
    "${runtime}_serves_kubelet" || runtime_failed "$runtime runs, but its CRI does not"
}

# `crio config` comments out what is at its default.
crio_setting() { crio config 2>/dev/null | sed -n "s/^\(# \)\{0,1\}$1 = \"\(.*\)\"\$/\2/p" | tail -n 1; }
crio_driver() { crio_setting cgroup_manager; }
crio_has_image() { crictl --runtime-endpoint unix:///run/crio/crio.sock inspecti "$1" >/dev/null 2>&1; }
crio_serves_kubelet() { is_active crio; }

configure_crio() {
    sandbox=$(sandbox_image "$(crio_setting pause_image)")
    [ "$(crio_driver) $(crio_setting pause_image)" != "$CGROUP_DRIVER $sandbox" ] || return 0
    touch "$stale"
    # CRI-O takes no other place for conmon beside cgroupfs.
    put 644 /etc/crio/crio.conf.d/99-muster.conf "[crio.runtime]
cgroup_manager = \"$CGROUP_DRIVER\"
conmon_cgroup = \"pod\"
[crio.image]
pause_image = \"$sandbox\""
    [ "$(crio_driver) $(crio_setting pause_image)" = "$CGROUP_DRIVER $sandbox" ] ||
        fail "a later file in /etc/crio/crio.conf.d overrides cgroup_manager or pause_image; remove those lines"
    changed "CRI-O has the cgroup driver $CGROUP_DRIVER and the sandbox image $sandbox"
}
