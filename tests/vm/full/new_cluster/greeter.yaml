# A web server that only the worker's label and taint let run, behind a port of its node.
apiVersion: v1
kind: Namespace
metadata: { name: shop }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: greeter, namespace: shop }
spec:
  selector:
    matchLabels: { app: greeter }
  template:
    metadata:
      labels: { app: greeter }
    spec:
      nodeSelector: { example.com/rack: r1 }
      tolerations: [{ key: dedicated, value: shop, effect: NoSchedule }]
      terminationGracePeriodSeconds: 1
      containers:
        - name: greeter
          image: images.example.com/busybox:1
          command: [busybox, sh, -ec, "mkdir /www; echo hello >/www/index.html; echo open; exec httpd -f -h /www"]
---
apiVersion: v1
kind: Service
metadata: { name: greeter, namespace: shop }
spec:
  type: NodePort
  selector: { app: greeter }
  ports: [{ port: 80, nodePort: 30080 }]
