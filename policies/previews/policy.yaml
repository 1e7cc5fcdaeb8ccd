# yaml-language-server: $schema=../../docs/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: previews
spec:
  module: ./policy.wasm
  settings:
    pattern: '(?P<app>[a-z]+)-pr-(?P<number>\d+)'
