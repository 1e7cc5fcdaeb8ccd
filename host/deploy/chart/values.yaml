image:
  # Build it with `make image` and push it to a registry of yours.
  repository: sakeeper
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

policy:
  # The ServiceAccountPolicy that the controller follows.
  name: default
  # Set to false to manage it yourself, with kubectl or `sakeeper policy push`.
  create: true
  # Empty: `default` in every namespace.
  spec: {}

# More policies beside that one, each a name and a spec. With any, allPolicies is on.
# For a team's policy give only its `boundary`, so that an upgrade leaves the team's edits alone.
policies: {}
# Follow every ServiceAccountPolicy in the cluster, whoever creates it.
allPolicies: false

# sakeeper brings the ServiceAccountPolicy CRD up to date as it starts, and gets the right to patch it.
upgradeCRD: true

# Watch only these namespaces, with rights only in them. They must exist. Empty: the whole cluster.
namespaces: []

# The roles that a policy may bind, such as ClusterRole/edit or Role/releaser.
allowedRoles: []
# Whom a policy may bind those roles to, beside each namespace's own accounts: such as Group/oidc:*,
# User/NAME or ServiceAccount/argocd/controller. They need no further rights.
allowedSubjects: []
# Keep the right to see and delete RoleBindings even with no allowedRoles, so that dropping the last
# role deletes its bindings. With false and no roles, sakeeper has no rights on RoleBindings.
revokeBindings: true

# The Secrets that a policy may copy, as NAMESPACE/NAME or NAMESPACE/NAME=COPY. sakeeper gets rights
# on Secrets of these names only. The source's namespace must exist if you rename it or set `namespaces`.
# An upgrade that drops one keeps the right to delete its copies.
allowedSecrets: []
# More names of copies to delete, for a grant that went without an upgrade, as in `helm rollback`.
revokeSecrets: []

# The ConfigMaps that a policy may copy, spelt as in allowedSecrets and with rights by name likewise.
allowedConfigMaps: []
# The namespaced resources of which a policy may own objects, as `kubectl api-resources -o name` spells
# them: networkpolicies.networking.k8s.io, or resourcequotas/tier for rights on that one name. Before you
# list Roles, or a kind that runs pods, read docs/security.md.
# An upgrade that drops one of these, or a ConfigMap, keeps the right to delete what was made.
allowedResources: []
# More objects to delete, as revokeSecrets: RESOURCE, RESOURCE/NAME, or configmaps/COPY for a copy.
revokeResources: []
# Where no object of allowedResources is written. The release's namespace is always added.
protectedNamespaces: [kube-system, kube-public, kube-node-lease]

# ValidatingAdmissionPolicies under which sakeeper's account can write no token Secret, bind no subject
# that is not allowed, and delete only the accounts, bindings, copies and objects that it created.
confineSecrets: true

# A ValidatingAdmissionPolicy under which a tenant cannot write sakeeper's ownership record, and so
# cannot have sakeeper write or delete anything for them.
protectRecords: true

# A ValidatingAdmissionPolicy under which it takes the verb `escalate` on a policy to create it, to change
# its boundary, or to change or delete it if it has none. See docs/teams.md.
protectBoundaries: true

# cosign public keys in PEM, by any name: --set-file moduleKeys.ci=cosign.pub. With any, a module that
# is not embedded must be signed by one of them.
moduleKeys: {}
# The registries that a policy may name, as HOST or HOST:PORT. Empty: any.
allowedRegistries: []

registry:
  # A volume in which accepted modules over 1 MiB outlast the pod, such as
  # {persistentVolumeClaim: {claimName: modules}}. All replicas mount it. Smaller ones are kept in ConfigMaps.
  keepVolume: {}
  # A Secret of type kubernetes.io/dockerconfigjson, for pulling modules.
  credentialsSecret: ""
  # A ConfigMap with a ca.crt to trust for registries.
  caConfigMap: ""

tokenController:
  # A Secret with the signing key, in the key `key`. Empty: the controller is off, and sakeeper
  # has no rights on the cluster's Secrets. With it on, turn Kubernetes' own token controller off.
  keySecret: ""

webhook:
  # Completes accounts as they are created, so that their first pods have their pull secrets, and
  # objects to changes to what sakeeper owns.
  enabled: true
  # The pods' port. A private GKE cluster's API server reaches only 443 and 10250. On EKS Fargate
  # the kubelet has 10250, so choose another there.
  port: 10250
  # warn or deny.
  protection: warn
  # A Secret with tls.crt, tls.key and ca.crt. Empty: sakeeper manages a certificate itself.
  tlsSecret: ""
  # For both webhook configurations, such as AKS's admissions.enforcer/disabled.
  annotations: {}

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# The alerts in files/alerts.yaml, for the Prometheus Operator. They select the job that the
# ServiceMonitor makes, which has the Service's name.
prometheusRule:
  enabled: false
  labels: {}

# files/dashboard.json in a ConfigMap, labelled for Grafana's sidecar.
grafanaDashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

logFormat: json
extraArgs: []
# As a container's `env`.
extraEnv: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  # Compiling a large module, such as one in Python, takes several hundred MiB.
  limits: {memory: 1Gi}
priorityClassName: ""
podAnnotations: {}
podLabels: {}
affinity: {}
nodeSelector: {}
tolerations: []
