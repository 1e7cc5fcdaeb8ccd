# What two policies, `platform` and `security`, made of one namespace.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ServiceAccount
    metadata:
      name: ci
      namespace: a
      labels: {team: web}
      annotations:
        sakeeper.dev/managed: '{"v":2,"object":"a/ci","created":true,"labels":{"team":{"set":"web"}},"imagePullSecrets":["registry"],"automount":{"set":false},"policies":{"platform":["created","labels/team","imagePullSecrets/registry"],"security":["automount"]}}'
    imagePullSecrets: [{name: registry}]
    automountServiceAccountToken: false
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata:
      name: team
      namespace: a
      annotations:
        sakeeper.dev/managed: '{"v":2,"object":"a/team","created":true,"subjects":["Group/oidc:web"],"policies":{"platform":["created"]}}'
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
    subjects: [{kind: Group, name: "oidc:web"}]
  - apiVersion: v1
    kind: Secret
    metadata:
      name: registry
      namespace: a
      annotations:
        sakeeper.dev/managed: '{"v":2,"object":"a/registry","created":true,"source":"infra/registry","policies":{"platform":["created"]}}'
    stringData: {key: value}
