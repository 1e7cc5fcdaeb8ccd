# yaml-language-server: $schema=../../docs/schemas/policy.json
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: workload-identity
spec:
  module: ./policy.wasm
  settings:
    scope: {exclude: ["kube-*"]}
    account: workload
    teamLabel: team
    teams:
      web:
        eks: ["arn:aws:iam::111122223333:role/web-*"]
        gke: ["web-*@example.iam.gserviceaccount.com"]
      data:
        azure: ["00000000-0000-0000-0000-000000000001"]
