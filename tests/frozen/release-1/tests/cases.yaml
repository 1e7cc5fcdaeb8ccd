cases:
  - name: every field of an account
    namespace: {name: team-a, labels: {env: dev, ci: "true", team: a}}
    existing: [{name: app, labels: {l: x}}]
    expect:
      inScope: true
      accounts:
        - {name: app, create: false, imagePullSecrets: [mirror]}
        - {name: default, imagePullSecrets: [{name: mirror}]}
        - name: deployer
          reason: rule ci; rules[1] (pattern *)
          labels: {team: a}
          annotations: {example.com/literal: "${kept}", example.com/role: role/team-a/deployer}
          imagePullSecrets: [registry, mirror]
          automountServiceAccountToken: false
          roleBindings: [{clusterRole: edit}, {role: releaser}]
  - name: a missing label is a problem
    namespace: {name: team-b, labels: {env: dev, ci: "true"}, annotations: {note: x}}
    expect: {problems: [no label]}
  - name: out of scope
    namespace: {name: team-legacy, labels: {env: dev}}
    expect: {inScope: false}
  - name: a misspelt key
    settings: {scop: {}}
    expect: {settingsError: scop}
