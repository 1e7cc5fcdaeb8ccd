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

# Watch only these namespaces, with rights only in them. They must exist. Empty: the whole cluster.
namespaces: []

# The roles that a policy may bind, such as ClusterRole/edit or Role/releaser.
# Empty: sakeeper has no rights on RoleBindings.
allowedRoles: []

registry:
  # A Secret of type kubernetes.io/dockerconfigjson, for pulling modules.
  credentialsSecret: ""
  # A ConfigMap with a ca.crt to trust for registries.
  caConfigMap: ""

tokenController:
  # A Secret with the signing key, in the key `key`. Empty: the controller is off, and sakeeper
  # has no rights on the cluster's Secrets.
  keySecret: ""

webhook:
  # Completes accounts as they are created, and objects to changes to what sakeeper owns.
  enabled: false
  # warn or deny.
  protection: warn
  # A Secret with tls.crt, tls.key and ca.crt. Empty: sakeeper manages a certificate itself.
  tlsSecret: ""

serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

logFormat: json
extraArgs: []

resources:
  requests: {cpu: 50m, memory: 64Mi}
  # Compiling a large module, such as one in Python, takes several hundred MiB.
  limits: {memory: 1Gi}
priorityClassName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
