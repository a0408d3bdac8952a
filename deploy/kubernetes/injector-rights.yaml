# What an injector needs for faults on pods, and for experiments, in one namespace. Links need none of it.
# Remove the rules for what your target does not declare.
apiVersion: v1
kind: ServiceAccount
metadata: {name: drillyard-injector}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: drillyard-injector}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - apiGroups: [chaos-mesh.org]
    resources: [dnschaos, httpchaos, iochaos, networkchaos, podchaos, stresschaos, timechaos]
    verbs: [create, get, list, delete]
  - {apiGroups: [litmuschaos.io], resources: [chaosengines], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [litmuschaos.io], resources: [chaosresults], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: drillyard-injector}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: drillyard-injector}
subjects:
  - {kind: ServiceAccount, name: drillyard-injector}
