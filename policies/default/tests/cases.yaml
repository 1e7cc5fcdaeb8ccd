# yaml-language-server: $schema=../../../docs/schemas/test.json
cases:
  - name: a ci namespace gets a deployer, and every account the pull secret
    namespace: {name: team-a, labels: {ci: "true", team: web}}
    existing: [{name: app}]
    expect:
      inScope: true
      accounts:
        - {name: default, create: true, imagePullSecrets: [registry]}
        - {name: app, create: false, imagePullSecrets: [registry]}
        - name: deployer
          labels: {team: web}
          imagePullSecrets: [registry]
          roleBindings: [{clusterRole: edit}]

  - name: a missing template input skips that entry alone
    namespace: {name: team-a, labels: {ci: "true"}}
    expect:
      accounts: [{name: default, imagePullSecrets: [registry]}]
      problems: [rule ci skipped account deployer]

  - name: the name must match
    namespace: {name: sandbox}
    expect: {inScope: false}

  - name: the selector must match
    namespace: {name: team-a, labels: {frozen: ""}}
    expect: {inScope: false}

  - name: an exclusion beats a name
    settings: {scope: {names: ["team-?"], exclude: ["*-a"]}}
    namespace: {name: team-a}
    expect: {inScope: false}

  - name: the system namespace is in whatever the rest says
    settings: {scope: {names: [other], exclude: [ops], selector: never, systemNamespace: ops}}
    namespace: {name: ops}
    expect: {accounts: [{name: default}]}

  - name: without ensureDefault a pattern creates nothing
    settings: {ensureDefault: false, rules: [{accounts: [{name: "*", imagePullSecrets: [a]}]}]}
    namespace: {name: a}
    expect: {inScope: true, accounts: []}

  - name: entries merge in order, joining lists while the later scalar wins
    settings:
      ensureDefault: false
      rules:
        - accounts:
            - name: "c?"
              labels: {first: "${account.name}", both: early}
              imagePullSecrets: [a, b]
              automountServiceAccountToken: true
        - accounts:
            - name: ci
              labels: {both: late}
              annotations: {literal: "$${x}"}
              imagePullSecrets: [{name: b}, c]
              automountServiceAccountToken: false
              roleBindings: [{role: "${namespace.name}-releaser"}]
    namespace: {name: a}
    expect:
      accounts:
        - name: ci
          labels: {first: ci, both: late}
          annotations: {literal: "${x}"}
          imagePullSecrets: [a, b, c]
          automountServiceAccountToken: false
          roleBindings: [{role: a-releaser}]

  - name: an annotation that makes a bad label costs only its entry
    settings: {rules: [{accounts: [{name: "*", labels: {note: "${namespace.annotations['note']}"}}]}]}
    namespace: {name: a, annotations: {note: two words}}
    expect:
      accounts: [{name: default}]
      problems: [not a valid label value]

  - name: an empty list of names is refused
    settings: {scope: {names: []}}
    expect: {settingsError: settings.scope.names}
