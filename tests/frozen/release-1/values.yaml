image: {repository: registry.example.com/sakeeper, tag: pinned, pullPolicy: Always}
imagePullSecrets: [{name: pull}]
replicas: 3
policy: {name: platform, create: true, spec: {prune: true}}
namespaces: [a, b]
allowedRoles: [ClusterRole/edit, Role/releaser]
registry: {credentialsSecret: credentials, caConfigMap: authority}
tokenController: {keySecret: signing}
webhook: {enabled: true, protection: deny, tlsSecret: certificate}
serviceMonitor: {enabled: true, interval: 10s, labels: {release: monitoring}}
logFormat: text
extraArgs: [--workers=8]
resources: {requests: {cpu: 10m, memory: 32Mi}, limits: {memory: 2Gi}}
priorityClassName: high
podAnnotations: {note: x}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
