# yaml-language-server: $schema=vendor/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: "NAME"
spec:
  settings:
    scope: {selector: team}
    rules:
      - name: registry
        accounts:
          - name: "*"
            imagePullSecrets: [registry]
