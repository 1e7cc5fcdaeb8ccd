# yaml-language-server: $schema=../../../docs/schemas/test.json
cases:
  - name: a preview namespace gets an account labelled with the parts of its name
    namespace: {name: shop-pr-42}
    expect:
      accounts:
        - name: default
        - {name: preview, labels: {app: shop, number: "42"}, automountServiceAccountToken: false}

  - name: the whole name must match
    namespace: {name: shop-pr-42-copy}
    expect: {inScope: false}

  - name: a bad pattern is refused
    settings: {pattern: "("}
    expect: {settingsError: settings.pattern}
