# yaml-language-server: $schema=../../docs/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: tenant-tiers
spec:
  module: ./policy.wasm
  prune: true
  settings:
    tiers:
      free: {maxAccounts: 2}
      pro: {maxAccounts: 20, imagePullSecrets: [registry]}
