# All that muster needs to watch HostLeases and BareMetalInstances; see docs/host-leases.md.
apiVersion: v1
kind: Namespace
metadata:
  name: muster
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: host-leases
  namespace: muster
automountServiceAccountToken: false
---
# muster runs outside the cluster, where nothing would renew a token that expires. Deleting this revokes it.
apiVersion: v1
kind: Secret
metadata:
  name: host-leases
  namespace: muster
  annotations:
    kubernetes.io/service-account.name: host-leases
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-host-leases
rules:
  - apiGroups: [osac.openshift.io]
    resources: [hostleases, baremetalinstances]
    verbs: [list, watch]
  - apiGroups: [osac.openshift.io]
    resources: [hostleases/status, baremetalinstances/status]
    verbs: [patch]
---
# With `namespace` in [host_leases], a RoleBinding in that namespace can take the place of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-host-leases
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-host-leases
subjects:
  - kind: ServiceAccount
    name: host-leases
    namespace: muster
