#!/bin/sh
# Runs the static pods that kubeadm writes as plain processes: the real etcd, API server and controller manager.
set -u
PATH=$PATH:/opt/kubernetes
cd /etc/kubernetes || exit

# field POD JSONPATH
field() {
    kubectl patch --local -f "manifests/$1.yaml" --type=merge --patch '{}' -o "jsonpath=$2"
}

run() {
    words=$(field "$1" '{.spec.containers[0].command[*]}')
    # shellcheck disable=SC2086 # kubeadm's arguments hold no spaces
    while true; do $words >>"/lab/$1.log" 2>&1; sleep 1; done
}

# kubeadm finds etcd by the annotations of its pods.
mirror_etcd() {
    node=$(uname -n)
    url=$(field etcd '{.metadata.annotations.kubeadm\.kubernetes\.io/etcd\.advertise-client-urls}')
    until kubectl --kubeconfig admin.conf apply --validate=false -f - <<EOF; do sleep 2; done
apiVersion: v1
kind: Pod
metadata:
  name: etcd-$node
  namespace: kube-system
  labels: {component: etcd, tier: control-plane}
  annotations: {kubernetes.io/config.mirror: lab, kubeadm.kubernetes.io/etcd.advertise-client-urls: '$url'}
spec: {nodeName: $node, containers: [{name: etcd, image: etcd}]}
EOF
}

start() {
    case $1 in
    etcd) mirror_etcd & run etcd ;;
    # Nothing is scheduled here, and kubeadm only asks for its health.
    kube-scheduler) openssl s_server -quiet -www -accept 127.0.0.1:10259 -cert pki/apiserver.crt -key pki/apiserver.key ;;
    kube-vip)
        field kube-vip '{.spec.volumes[0].hostPath.path}' >/lab/kube-vip.kubeconfig
        ip address add "$(field kube-vip '{..env[?(@.name=="address")].value}')/32" \
            dev "$(field kube-vip '{..env[?(@.name=="vip_interface")].value}')"
        ;;
    *) run "$1" ;;
    esac
}

while true; do
    for pod in etcd kube-apiserver kube-controller-manager kube-scheduler kube-vip; do
        if [ -s "manifests/$pod.yaml" ] && mkdir "/run/kubelet/$pod" 2>/dev/null; then start "$pod" & fi
    done
    sleep 0.5
done
