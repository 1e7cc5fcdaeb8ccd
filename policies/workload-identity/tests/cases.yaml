# yaml-language-server: $schema=../../../docs/schemas/test.json
cases:
  - name: a team gets the EKS and GKE identities on its list
    namespace:
      name: shop
      labels: {team: web}
      annotations:
        identity.example.com/eks: arn:aws:iam::111122223333:role/web-shop
        identity.example.com/gke: web-shop@example.iam.gserviceaccount.com
    expect:
      accounts:
        - name: default
        - name: workload
          annotations:
            eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/web-shop
            iam.gke.io/gcp-service-account: web-shop@example.iam.gserviceaccount.com

  - name: another team's identity is denied and its own is still granted
    namespace:
      name: lake
      labels: {team: data}
      annotations:
        identity.example.com/eks: arn:aws:iam::111122223333:role/web-shop
        identity.example.com/azure: 00000000-0000-0000-0000-000000000001
    expect:
      accounts:
        - name: default
        - name: workload
          annotations:
            azure.workload.identity/client-id: 00000000-0000-0000-0000-000000000001
            identity.example.com/denied: "not on the team's list: identity.example.com/eks"

  - name: a wildcard does not stretch to a second identity
    namespace:
      name: sly
      labels: {team: web}
      annotations:
        identity.example.com/gke: web-a@other.example,admin@example.iam.gserviceaccount.com
    expect: &gke-denied
      accounts:
        - name: default
        - name: workload
          annotations:
            identity.example.com/denied: "not on the team's list: identity.example.com/gke"

  - name: a namespace without a team is denied
    namespace:
      name: stray
      annotations: {identity.example.com/gke: web-shop@example.iam.gserviceaccount.com}
    expect: *gke-denied

  - name: a namespace that asks for nothing gets only default
    namespace: {name: quiet, labels: {team: web}}
    expect: {accounts: [{name: default}]}

  - name: an unknown cloud is refused
    settings: {account: workload, teamLabel: team, teams: {web: {aws: []}}}
    expect: {settingsError: "unknown variant `aws`"}
