apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: test
spec:
  module: builtin
  prune: true
  maxRemovals: 100
  settings:
    ensureDefault: true
    scope:
      names: ["team-*"]
      exclude: ["team-legacy"]
      selector: "env in (dev,prod),!frozen"
      systemNamespace: ops
    rules:
      - name: ci
        match: {selector: {matchLabels: {ci: "true"}}}
        accounts:
          - name: deployer
            labels: {team: "${namespace.labels['team']}"}
            annotations:
              example.com/role: "role/${namespace.name}/${account.name}"
              example.com/literal: "$${kept}"
            imagePullSecrets: [{name: registry}]
            automountServiceAccountToken: false
            roleBindings: [{clusterRole: edit}, {role: releaser}]
      - accounts:
          - name: "*"
            imagePullSecrets: [mirror]
