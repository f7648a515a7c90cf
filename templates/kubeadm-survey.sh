# shellcheck shell=sh
# Says how far this system is with joining. The lock waits out a kubeadm that is still running.
PATH=$PATH:/usr/local/bin:/usr/local/sbin:/opt/bin
flock /run/muster-join.lock true
echo "boot-id=$(cat /proc/sys/kernel/random/boot_id)"
echo "seat=$(cat /var/lib/muster-join.seat 2>/dev/null)"
if [ -e /etc/kubernetes/kubelet.conf ] && [ ! -e /var/lib/muster-join.unfinished ]; then
    echo joined=yes
    echo "ca=$(base64 /etc/kubernetes/pki/ca.crt 2>/dev/null | tr -d '\n')"
    [ ! -e /etc/kubernetes/manifests/kube-apiserver.yaml ] || echo control-plane=yes
fi
echo "kubeadm=$(kubeadm version -o short 2>/dev/null)"
echo "addresses=$(ip -4 -o address show 2>/dev/null | sed -n 's/^[0-9]*: \([^ ]*\) .*inet \([0-9.]*\).*/\2=\1/p' | tr '\n' ' ')"
echo "time=$(date +%s)"
