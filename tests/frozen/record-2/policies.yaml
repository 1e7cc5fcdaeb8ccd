apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata: {name: platform}
spec:
  prune: true
  onDelete: Withdraw
  settings:
    ensureDefault: false
    scope: {names: [a]}
    rules:
      - secrets: [{from: infra/registry}]
        accounts: [{name: ci, labels: {team: web}, imagePullSecrets: [registry]}]
        bindings: [{name: team, clusterRole: edit, subjects: [{kind: Group, name: "oidc:web"}]}]
---
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata: {name: security}
spec:
  priority: 10
  settings:
    ensureDefault: false
    scope: {names: [a]}
    rules:
      - accounts: [{name: "*", automountServiceAccountToken: false}]
