{apiVersion: v1, kind: Namespace, metadata: {name: team-a, labels: {env: dev, ci: "true", team: a}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-b, labels: {env: prod, ci: "true", team: b}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-c, labels: {env: prod, ci: "true"}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-legacy, labels: {env: dev}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: ops}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: team-a}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: app, namespace: team-a, labels: {l: x}}
imagePullSecrets: [{name: own}]
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: deployer
  namespace: team-b
  labels: {team: old}
  annotations: {example.com/role: theirs}
imagePullSecrets: [{name: registry}]
automountServiceAccountToken: true
