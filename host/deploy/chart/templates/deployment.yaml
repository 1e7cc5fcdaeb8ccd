{{- $name := include "sakeeper.name" . }}
{{- /* With --reuse-values, a value that is newer than the release is missing. */}}
{{- $webhookPort := .Values.webhook.port | default 10250 }}
apiVersion: apps/v1
kind: Deployment
{{ include "sakeeper.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "sakeeper.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ include "sakeeper.labelsWith" (list . .Values.podLabels) }}
      {{- /* Keys are read at the start, so a change of them has to replace the pods. */}}
      {{- $annotations := deepCopy (.Values.podAnnotations | default dict) }}
      {{- with .Values.moduleKeys }}
      {{- $_ := set $annotations "sakeeper.dev/module-keys" (toJson . | sha256sum) }}
      {{- end }}
      annotations: {{ toJson $annotations }}
    spec:
      {{- include "sakeeper.pod" . | nindent 6 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "sakeeper.selector" . | nindent 14 }}
      containers:
        - {{- include "sakeeper.container" . | nindent 10 }}
          args:
            - run
            {{- if or .Values.allPolicies .Values.policies }}
            - --all-policies
            {{- else }}
            - --policy-name={{ .Values.policy.name }}
            # So that the pods on both sides of an upgrade see a renamed policy under both names.
            - --policy-label=sakeeper.dev/controller={{ $name }}
            {{- end }}
            {{- if .Values.upgradeCRD }}
            - --upgrade-crd
            {{- end }}
            - --installed-by-chart
            - --admin-address=:8080
            - --log-format={{ .Values.logFormat }}
            - --leader-elect
            - --leader-elect-resource-name={{ $name }}
            - --leader-elect-resource-namespace={{ .Release.Namespace }}
            {{- with .Values.namespaces }}
            - --namespaces={{ join "," . }}
            {{- end }}
            {{- range .Values.allowedRoles }}
            - {{ print "--allow-role=" . | quote }}
            {{- end }}
            {{- range .Values.allowedSubjects }}
            - {{ print "--allow-subject=" . | quote }}
            {{- end }}
            {{- if .Values.revokeBindings }}
            - --revoke-bindings
            {{- end }}
            {{- range .Values.allowedSecrets }}
            - --allow-secret={{ . }}
            {{- end }}
            {{- range include "sakeeper.revoked" . | fromJsonArray }}
            - --revoke-secret={{ . }}
            {{- end }}
            {{- range .Values.allowedConfigMaps }}
            - --allow-configmap={{ . }}
            {{- end }}
            {{- range .Values.allowedResources }}
            - {{ print "--allow-resource=" . | quote }}
            {{- end }}
            {{- range include "sakeeper.revokedResources" . | fromJsonArray }}
            - {{ print "--revoke-resource=" . | quote }}
            {{- end }}
            {{- if .Values.allowedResources }}
            - --protected-namespaces={{ include "sakeeper.protectedNamespaces" . | fromJsonArray | join "," }}
            {{- end }}
            {{- range $key, $_ := .Values.moduleKeys }}
            - --module-key=/etc/sakeeper/module-keys/{{ $key }}
            {{- end }}
            {{- range .Values.allowedRegistries }}
            - {{ print "--allow-registry=" . | quote }}
            {{- end }}
            {{- if .Values.registry.keepVolume }}
            - --keep-dir=/var/lib/sakeeper
            {{- end }}
            {{- if .Values.registry.credentialsSecret }}
            - --registry-config=/etc/sakeeper/registry/.dockerconfigjson
            {{- end }}
            {{- if .Values.registry.caConfigMap }}
            - --registry-ca-file=/etc/sakeeper/registry-ca/ca.crt
            {{- end }}
            {{- if .Values.tokenController.keySecret }}
            - --service-account-private-key-file=/etc/sakeeper/signing/key
            {{- end }}
            {{- if .Values.webhook.enabled }}
            - --webhook-address=:{{ $webhookPort }}
            - --webhook-service={{ .Release.Namespace }}/{{ $name }}
            - --webhook-name={{ $name }}
            - --webhook-protection={{ .Values.webhook.protection }}
            {{- if .Values.webhook.tlsSecret }}
            - --webhook-cert-file=/etc/sakeeper/tls/tls.crt
            - --webhook-key-file=/etc/sakeeper/tls/tls.key
            - --webhook-ca-file=/etc/sakeeper/tls/ca.crt
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: SAKEEPER_CACHE_DIR, value: /var/cache/sakeeper/modules}
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: admin, containerPort: 8080}
            {{- if .Values.webhook.enabled }}
            - {name: webhook, containerPort: {{ $webhookPort }}}
            {{- end }}
          {{- if .Values.webhook.enabled }}
          # Accounts would go unamended if it stopped answering before the Service had dropped it.
          lifecycle: {preStop: {sleep: {seconds: 5}}}
          {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 5
            timeoutSeconds: 3
          {{- $mounts := dict }}
          {{- if .Values.moduleKeys }}
          {{- $_ := set $mounts "module-keys" (dict "configMap" (dict "name" (print $name "-module-keys"))) }}
          {{- end }}
          {{- with .Values.registry.credentialsSecret }}
          {{- $_ := set $mounts "registry" (dict "secret" (dict "secretName" .)) }}
          {{- end }}
          {{- with .Values.registry.caConfigMap }}
          {{- $_ := set $mounts "registry-ca" (dict "configMap" (dict "name" .)) }}
          {{- end }}
          {{- with .Values.tokenController.keySecret }}
          {{- $_ := set $mounts "signing" (dict "secret" (dict "secretName" .)) }}
          {{- end }}
          {{- with and .Values.webhook.enabled .Values.webhook.tlsSecret }}
          {{- $_ := set $mounts "tls" (dict "secret" (dict "secretName" .)) }}
          {{- end }}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/sakeeper}
            {{- if .Values.registry.keepVolume }}
            - {name: kept, mountPath: /var/lib/sakeeper}
            {{- end }}
            {{- range $volume, $_ := $mounts }}
            - {name: {{ $volume }}, mountPath: /etc/sakeeper/{{ $volume }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: cache, emptyDir: {}}
        {{- with .Values.registry.keepVolume }}
        - {{ set (deepCopy .) "name" "kept" | toJson }}
        {{- end }}
        {{- range $volume, $source := $mounts }}
        - {{ set $source "name" $volume | toJson }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "sakeeper.metadata" . }}
spec:
  maxUnavailable: 1
  # A replica that waits for a policy must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "sakeeper.selector" . | nindent 6 }}
