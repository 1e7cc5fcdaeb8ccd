cases:
  - name: accounts, a binding and a copy
    namespace: {name: a, labels: {team: web}, annotations: {apps: " Shop", owner: ada}}
    existing:
      - {name: app, labels: {app: x}}
      - {name: builder, labels: {app: x}}
      - {name: opted-out, labels: {app: x}, annotations: {skip: "yes"}}
    expect:
      accounts:
        - {name: app, create: false, imagePullSecrets: [registry]}
        - {name: default}
        - {name: shop, automountServiceAccountToken: false, roleBindings: [{role: releaser}]}
      bindings:
        - name: team-edit
          clusterRole: edit
          labels: {team: web}
          annotations: {owner: ada}
          reason: rules[0]
          subjects:
            - {kind: Group, name: "oidc:web"}
            - {kind: User, name: ada}
            - {kind: ServiceAccount, name: ci}
            - {kind: ServiceAccount, name: controller, namespace: argocd}
      secrets: [{name: registry, from: infra/registry}]

  - name: a problem
    namespace: {name: a, labels: {team: web}}
    expect:
      bindings: []
      problems: [skipped binding team-edit]

  - name: a rule that does not apply
    namespace: {name: a-old, labels: {team: web}}
    expect: {accounts: [{name: default}], bindings: [], secrets: []}

  - name: out of scope
    namespace: {name: a}
    expect: {inScope: false}

  - name: refused settings
    settings: {rules: [{when: "nope", accounts: []}]}
    expect: {settingsError: unknown variable}
