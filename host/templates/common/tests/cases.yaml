# yaml-language-server: $schema=../vendor/schemas/test.json
cases:
  - name: a team's namespace gets the pull secret
    namespace: {name: web, labels: {team: web}}
    expect:
      inScope: true
      accounts: [{name: default, imagePullSecrets: [registry]}]

  - name: other namespaces are left alone
    namespace: {name: sandbox}
    expect:
      inScope: false
