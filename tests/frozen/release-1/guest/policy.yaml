apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
spec:
  module: ./policy.wasm
  settings:
    scope: {names: ["team-*"], exclude: [team-legacy]}
    ci: {selector: ci}
    amend: "a*"
    quiet: env=prod
    role: "${namespace.labels['team']}/${account.name}"
    roles: [{clusterRole: view}]
