# shellcheck shell=sh
# Runs `kubeadm init` or `join` as the lines on standard input say. It runs to its end even if muster goes
# away, and never twice at once.
PATH=$PATH:/usr/local/bin:/usr/local/sbin:/opt/bin
# kubeadm talks only to the cluster, and would copy a proxy into the static pods.
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
unfinished=/var/lib/muster-join.unfinished
seat_file=/var/lib/muster-join.seat
log=/var/log/muster-join.log
folder=/run/muster-join.d
trap '' HUP
read -r verb seat may_reset && IFS= read -r settings && IFS= read -r discovery &&
    IFS= read -r pod_before && IFS= read -r pod_after || exit
put_kube_vip() {
    [ -z "$1" ] || { mkdir -p /etc/kubernetes/manifests && printf '%s\n' "$1" >/etc/kubernetes/.kube-vip &&
        mv /etc/kubernetes/.kube-vip /etc/kubernetes/manifests/kube-vip.yaml; }
}
exec 9>/run/muster-join.lock
flock 9
: >"$log"
if [ "$may_reset" = true ] && [ -e /etc/kubernetes/kubelet.conf ] && [ "$(cat "$seat_file")" != "$seat" ]; then
    touch "$unfinished"
fi
if [ -e "$unfinished" ]; then
    # What our own earlier run left behind would fail this one's checks.
    kubeadm reset --force >>"$log" 2>&1 9>&-
elif [ -e /etc/kubernetes/kubelet.conf ]; then
    exit 0
fi
touch "$unfinished"
echo "$seat" >"$seat_file"
# A power cut must not leave kubeadm's files without these.
sync "$unfinished" "$seat_file" /var/lib
rm -rf "$folder"
mkdir -m 700 "$folder" && put_kube_vip "$pod_before" || exit
printf '%s\n' "$settings" | tr '\t' '\n' >"$folder/kubeadm.conf"
printf '%s\n' "$discovery" >"$folder/discovery.conf"
set -- "$verb" --config "$folder/kubeadm.conf"
[ "$verb" != init ] || set -- "$@" --skip-token-print
kubeadm "$@" >>"$log" 2>&1 9>&- &
echo $! >"$folder/pid"
wait $! && put_kube_vip "$pod_after"
status=$?
rm -rf "$folder"
[ "$status" != 0 ] || { rm "$unfinished" && sync /var/lib; }
exit "$status"
