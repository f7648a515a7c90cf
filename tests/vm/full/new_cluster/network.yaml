# A network plugin whose pods reach only their own node.
apiVersion: apps/v1
kind: DaemonSet
metadata: { name: bridge, namespace: kube-system }
spec:
  selector:
    matchLabels: { app: bridge }
  template:
    metadata:
      labels: { app: bridge }
    spec:
      hostNetwork: true
      tolerations: [{ operator: Exists }]
      volumes:
        - name: plugins
          hostPath: { path: /etc/cni/net.d }
      containers:
        - name: bridge
          image: images.example.com/busybox:1
          volumeMounts: [{ name: plugins, mountPath: /plugins }]
          env:
            - name: ADDRESS
              valueFrom:
                fieldRef: { fieldPath: status.hostIP }
          command: [busybox, sh, -ec]
          args:
            - |
              cat >/plugins/new <<END
              { "cniVersion": "1.0.0", "name": "lab", "plugins": [{
                "type": "bridge", "bridge": "cni0", "isDefaultGateway": true,
                "ipam": { "type": "host-local", "subnet": "10.244.${ADDRESS##*.}.0/24" } }] }
              END
              mv /plugins/new /plugins/10-lab.conflist
              exec sleep infinity
