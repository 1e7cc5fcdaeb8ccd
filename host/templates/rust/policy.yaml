# yaml-language-server: $schema=vendor/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: "NAME"
spec:
  module: ./policy.wasm
  settings:
    pullSecret: registry
