# yaml-language-server: $schema=../../docs/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: kyverno
spec:
  module: kyverno
  settings:
    policies:
      - apiVersion: kyverno.io/v1
        kind: ClusterPolicy
        metadata: {name: teams}
        spec:
          rules:
            - name: deployer
              match:
                any: [{resources: {kinds: [Namespace], selector: {matchLabels: {team: "?*"}}}}]
              generate:
                kind: ServiceAccount
                name: "{{ request.object.metadata.labels.team }}-deployer"
                namespace: "{{ request.object.metadata.name }}"
