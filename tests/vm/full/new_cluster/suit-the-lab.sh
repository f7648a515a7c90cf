#!/bin/sh
# A step that suits a node to this story and to an emulated CPU.
set -eu

# The cluster's own network plugin is to make the node Ready.
rm -f /etc/cni/net.d/10-bridge.conflist
# kube-proxy sets its limits before it uses it.
modprobe nf_conntrack

# The API server exits if its start takes a minute, so kubelet and kubeadm must not crowd it out.
systemctl set-property system.slice CPUWeight=15

# Probes cost a TLS handshake every second, and would end a program that is only slow. Go's collector and its
# signals are dear too.
mkdir -p /etc/kubeadm-patches
cd /etc/kubeadm-patches
for program in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    cat >"$program.yaml" <<END
spec:
  containers:
    - name: $program
      env: [{ name: GOGC, value: "400" }, { name: GODEBUG, value: asyncpreemptoff=1 }]
      startupProbe: null
      livenessProbe: null
      readinessProbe: null
END
done

# These would crowd it out as well, and the first exits without it, to be restarted minutes later.
tee -a kube-controller-manager.yaml >>kube-scheduler.yaml <<END
  initContainers:
    - name: api-server-first
      image: images.example.com/busybox:1
      command: [busybox, sh, -c, "until wget -qO- https://127.0.0.1:6443/readyz; do sleep 10; done"]
END
