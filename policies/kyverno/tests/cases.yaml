# yaml-language-server: $schema=../../../docs/schemas/test.json
cases:
  - name: a team's namespace gets its deployer
    namespace: {name: shop, labels: {team: web}}
    expect:
      accounts: [{name: web-deployer}]

  - name: Kyverno's default exclusions apply
    namespace: {name: kube-system, labels: {team: web}}
    expect: {inScope: false}
