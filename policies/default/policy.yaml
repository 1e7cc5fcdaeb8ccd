# yaml-language-server: $schema=../../docs/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: platform
spec:
  settings:
    scope:
      names: ["team-*"]
      selector: "!frozen"
    rules:
      - name: registry
        secrets: [{from: infra/registry}]
        accounts:
          - name: "*"
            imagePullSecrets: [registry]
      - name: ci
        match: {selector: "ci=true"}
        accounts:
          - name: deployer
            labels: {team: "${namespace.labels['team']}"}
            roleBindings: [{clusterRole: edit}]
