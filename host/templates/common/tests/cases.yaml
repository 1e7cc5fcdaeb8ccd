# yaml-language-server: $schema=../vendor/schemas/test.json
cases:
  - name: a team's namespace gets the pull secret and a quota
    namespace: {name: web, labels: {team: web}}
    expect:
      inScope: true
      accounts: [{name: default, imagePullSecrets: [registry]}]
      objects:
        - apiVersion: v1
          kind: ResourceQuota
          metadata: {name: pods}
          spec: {hard: {pods: "100"}}

  - name: other namespaces are left alone
    namespace: {name: sandbox}
    expect:
      inScope: false
