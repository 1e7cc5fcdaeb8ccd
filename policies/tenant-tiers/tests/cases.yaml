# yaml-language-server: $schema=../../../docs/schemas/test.json
cases:
  - name: a tenant gets the accounts it lists, with its tier's pull secrets
    namespace:
      name: acme
      labels: {tenants.example.com/tier: pro}
      annotations: {tenants.example.com/accounts: "api, worker,"}
    expect:
      accounts:
        - {name: default, imagePullSecrets: [registry]}
        - {name: api, imagePullSecrets: [registry]}
        - {name: worker, imagePullSecrets: [registry]}

  - name: the first accounts up to the bound are granted, and repeats do not count
    namespace:
      name: hobby
      labels: {tenants.example.com/tier: free}
      annotations: {tenants.example.com/accounts: "z,z,default,Not Valid,b,a"}
    expect:
      accounts: [{name: default}, {name: z}, {name: b}]
      problems: [not a valid name, 1 more were left out]

  - name: an unknown tier is a problem, so nothing is pruned
    namespace: {name: typo, labels: {tenants.example.com/tier: gold}}
    expect:
      accounts: [{name: default}]
      problems: [no tier "gold"]

  - name: a namespace without a tier is out of scope
    namespace: {name: kube-system}
    expect: {inScope: false}
