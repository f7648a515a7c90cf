# What a control plane needs on one emulated CPU, and for the lab's images.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration:
  ignorePreflightErrors: [NumCPU]
patches:
  directory: /etc/kubeadm-patches
timeouts:
  controlPlaneComponentHealthCheck: 30m
  kubeletHealthCheck: 15m
  kubernetesAPICall: 15m
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
timeouts:
  discovery: 15m
  kubeletHealthCheck: 15m
  kubernetesAPICall: 15m
  tlsBootstrap: 15m
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
encryptionAlgorithm: ECDSA-P256
dns:
  disabled: true
etcd:
  local:
    imageTag: 3.5.16-0
    extraArgs:
      - { name: log-level, value: error }
      - { name: unsafe-no-fsync, value: "true" }
apiServer:
  extraArgs:
    - { name: enable-priority-and-fairness, value: "false" }
    - { name: etcd-healthcheck-timeout, value: 1m }
    - { name: etcd-readycheck-timeout, value: 1m }
# A leader that is slow to renew its lease exits.
controllerManager:
  extraArgs:
    - { name: leader-elect, value: "false" }
    - { name: node-monitor-grace-period, value: 10m }
    # Each takes seconds to start. None of these removes the pods of a deleted Node.
    - name: controllers
      value: "bootstrapsigner,csrapproving,csrsigning,daemonset,deployment,endpointslice,nodeipam,nodelifecycle,\
        replicaset,root-ca-cert-publisher,serviceaccount,serviceaccount-token"
scheduler:
  extraArgs:
    - { name: leader-elect, value: "false" }
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
resolvConf: ""
runtimeRequestTimeout: 15m
---
apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
mode: nftables
