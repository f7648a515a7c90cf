#!/bin/sh
# What a node without systemd and a container runtime lacks, under the name of each program. kubeadm
# is the real one without its preflight checks. Files in /lab steer it.
set -eu
PATH=$PATH:/opt/kubernetes
conf=/etc/kubernetes/kubelet.conf
node=$(uname -n)

# request KUBECONFIG NAME SIGNER USAGE [OPTION OF OPENSSL…]
request() {
    kubeconfig=$1 name=$2 signer=$3 usage=$4 subject=/O=system:nodes/CN=system:node:$node
    shift 4
    pem=$(openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout "/root/$name.key" \
        -subj "$subject" "$@" | base64 -w 0)
    kubectl --kubeconfig "$kubeconfig" create --validate=false -f - <<EOF
apiVersion: certificates.k8s.io/v1
kind: CertificateSigningRequest
metadata: {name: $name}
spec: {request: $pem, signerName: kubernetes.io/$signer, usages: [digital signature, $usage]}
EOF
}

# As kubelet does, it trades the token for a certificate and keeps the server that kubeadm wrote.
bootstrap() {
    first=/etc/kubernetes/bootstrap-kubelet.conf
    client=client-$node-$$
    persist request "$first" "$client" kube-apiserver-client-kubelet 'client auth'
    until kubectl --kubeconfig "$first" get csr "$client" -o 'jsonpath={.status.certificate}' | base64 -d | grep . >/root/client.crt; do
        sleep 0.2
    done
    sed "s|token: .*|client-certificate: /root/client.crt\n    client-key: /root/$client.key|" "$first" >"$conf.new"
    mv "$conf.new" "$conf"
}

persist() {
    until "$@"; do sleep 0.5; done
}

register() {
    kubectl --kubeconfig "$conf" get node "$node" || kubectl --kubeconfig "$conf" create --validate=false -f - <<EOF
{"apiVersion": "v1", "kind": "Node", "metadata": {"name": "$node", "labels": {"kubernetes.io/hostname": "$node"}}}
EOF
}

run_kubelet() {
    mkdir -p /srv/health
    printf ok >/srv/health/healthz
    busybox httpd -f -p 127.0.0.1:10248 -h /srv/health &
    sh /lab/static_pods.sh &
    [ -e "$conf" ] || bootstrap
    persist register
    persist report
    wait
}

report() {
    ready=True message=ready
    [ ! -e /lab/no-network ] || ready=False message='cni plugin not initialized'
    echo "the stand-in for kubelet says: $message" >>/var/log/kubelet
    now=$(busybox date -u +%FT%TZ)
    status="status:
  nodeInfo: {bootID: $(cat /proc/sys/kernel/random/boot_id)}
  conditions: [{type: Ready, status: '$ready', message: $message, lastHeartbeatTime: '$now'}]"
    # A node may write its status but not read it, which `kubectl patch` would. Controllers write too.
    export KUBECONFIG="$conf"
    for _ in 1 2 3 4 5; do
        kubectl get node "$node" -o json | kubectl patch --local -f - --type=merge --patch "$status" -o json |
            kubectl replace --raw "/api/v1/nodes/$node/status" -f - && return
    done
    return 1
}

case "${0##*/} $*" in
'kubeadm init phase upload-certs '*)
    # Later releases use the API server at this address.
    for settings; do :; done
    ip -o address | grep -qF " $(sed -n 's/.*"advertiseAddress":"\([^"]*\)".*/\1/p' "$settings")/"
    exec /opt/kubernetes/kubeadm "$@"
    ;;
'kubeadm join '* | 'kubeadm init '*)
    echo "$1" >>/lab/runs
    [ ! -e /lab/preflight ] || exec /opt/kubernetes/kubeadm "$@"
    if [ -e /lab/hold ]; then
        mv /lab/hold /lab/held
        until [ -e /lab/go ]; do sleep 0.1; done
    fi
    exec /opt/kubernetes/kubeadm "$@" --skip-phases=preflight
    ;;
'kubeadm '*) exec /opt/kubernetes/kubeadm "$@" ;;
'kubelet run') run_kubelet ;;
'kubelet report') report ;;
'kubelet request '*) request "$conf" "$2" kubelet-serving 'server auth' -addext "subjectAltName=$3" ;;
'kubelet '*) exec /opt/kubernetes/kubelet "$@" ;;
'systemctl restart kubelet')
    mkdir /run/kubelet 2>/dev/null || exit 0
    setsid kubelet run >>/lab/kubelet.log 2>&1 </dev/null &
    echo $! >/run/kubelet/pid
    ;;
'systemctl stop kubelet') [ ! -e /run/kubelet ] || { busybox kill -KILL "-$(cat /run/kubelet/pid)"; rm -r /run/kubelet; } ;;
'systemctl '*) ;;
'journalctl '*--unit=kubelet*) cat /var/log/kubelet ;;
'date +%s') echo $(($(busybox date +%s) - $(cat /lab/behind 2>/dev/null || echo 0))) ;;
'date '*) exec busybox date "$@" ;;
*) exit 1 ;;
esac
