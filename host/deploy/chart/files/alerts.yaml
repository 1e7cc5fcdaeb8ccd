# Prometheus rules. Without the chart, put your own job in place of `sakeeper`.
groups:
  - name: sakeeper
    rules:
      - alert: SakeeperHasNoLeader
        expr: (sum(leader_election_master_status{job="sakeeper"}) or vector(0)) < 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No sakeeper replica leads, so nobody creates accounts."
          description: "Run `sakeeper status`, then check the pods and their logs for Lease errors."
      - alert: SakeeperHasNoPolicy
        expr: max(sakeeper_policies_loaded{job="sakeeper"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "sakeeper has no policy loaded, so new namespaces get nothing."
          description: "`sakeeper status` says whether the policy is missing or refused."
      - alert: SakeeperPolicyNotLoaded
        expr: |-
          max by (policy) (sakeeper_policy_ready{job="sakeeper"}) == 0
          unless on (policy) sakeeper_policy_info{job="sakeeper"}
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "No version of policy {{ $labels.policy }} is serving. What it made stays as it is."
          description: "`sakeeper status` gives the reason."
      - alert: SakeeperPolicyRefused
        expr: |-
          min by (policy) (sakeeper_policy_ready{job="sakeeper"}) == 0
          and on (policy) sakeeper_policy_info{job="sakeeper"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The latest version of policy {{ $labels.policy }} is refused or held, and the one before is serving."
          description: "`sakeeper status` gives the reason. Fix it, or run `sakeeper policy rollback {{ $labels.policy }}`."
      - alert: SakeeperScopeIsEmpty
        expr: |-
          max by (policy) (sakeeper_policy_in_scope{job="sakeeper"}) == 0
          and on (policy) sakeeper_policy_info{job="sakeeper"}
          and on () max(leader_election_master_status{job="sakeeper"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} serves no namespace."
          description: "`sakeeper plan --policy-name {{ $labels.policy }}` says why one is out of its scope."
      - alert: SakeeperWatchIsDown
        expr: max(sakeeper_stale_watches{job="sakeeper"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "sakeeper does not see changes to some objects."
          description: "The page /readyz names the watch and the cause, usually the API server or RBAC."
      - alert: SakeeperWebhookIsUnreachable
        expr: max(sakeeper_webhook_unreachable{job="sakeeper"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The API server does not reach sakeeper's webhook, so new pods may miss their pull secrets."
          description: "`sakeeper status` names the address. Check firewalls and NetworkPolicies; the API server's log has the error."
      - alert: SakeeperNamespacesFailing
        expr: max by (policy) (sakeeper_policy_failing{job="sakeeper"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} namespaces lack something of policy {{ $labels.policy }}."
          description: "`sakeeper status` names them. Then run `sakeeper explain NAMESPACE --policy-name {{ $labels.policy }}`."
      - alert: SakeeperIsInAFight
        expr: sum(increase(sakeeper_fights_total{job="sakeeper"}[15m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Something keeps undoing what sakeeper writes."
          description: "Its log names the object, whose managedFields name the other writer."
      - alert: SakeeperSourceSecretMissing
        expr: max(sakeeper_missing_secret_sources{job="sakeeper"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A Secret cannot be copied, so new namespaces do not get it."
          description: "`sakeeper status` names the Secret to create."
      - alert: SakeeperRemovalsHeld
        expr: max by (policy) (sakeeper_policy_held{job="sakeeper"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "Policy {{ $labels.policy }} is held, for {{ $value }} objects."
          description: "`sakeeper policy release {{ $labels.policy }}` shows what is held and asks. If it is not meant, roll back. For held accounts, put the labels back."
      - alert: SakeeperHasLeftovers
        expr: max(sakeeper_leftovers{job="sakeeper"}) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} objects keep access that no policy wants."
          description: "`sakeeper status` says what removes them."
