apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: platform
spec:
  module: ./policy.wasm
  settings:
    scope: {selector: team}
    rules:
      - when: "!namespace.name.endsWith('-old')"
        secrets:
          - {from: infra/registry}
        accounts:
          - name: "*"
            match: {selector: app, exclude: [builder]}
            when: "!('skip' in account.annotations)"
            imagePullSecrets: [registry]
          - forEach: "namespace.annotations[?'apps'].orValue('').split(',').filter(a, a != '')"
            name: "${item.trim().lowerAscii()}"
            automountServiceAccountToken: false
            roleBindings: [{role: releaser}]
        bindings:
          - name: team-edit
            clusterRole: edit
            labels: {team: "${namespace.labels.team}"}
            annotations: {owner: "${namespace.annotations.owner}"}
            subjects:
              - {kind: Group, name: "oidc:${namespace.labels.team}"}
              - {kind: User, name: ada}
              - {kind: ServiceAccount, name: ci}
              - {kind: ServiceAccount, name: controller, namespace: argocd}
