{{- define "sakeeper.name" -}}
{{ ternary .Release.Name (printf "%s-sakeeper" .Release.Name) (contains "sakeeper" .Release.Name) | trunc 50 | trimSuffix "-" }}
{{- end }}

{{- define "sakeeper.selector" -}}
app.kubernetes.io/name: sakeeper
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sakeeper.labels" -}}
{{ include "sakeeper.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root and more labels, which cannot replace those that selectors use. */}}
{{- define "sakeeper.labelsWith" -}}
{{- $labels := dict }}
{{- range $key, $value := merge (include "sakeeper.labels" (first .) | fromYaml) (last . | default dict) }}
{{- $_ := set $labels $key (toString $value) }}
{{- end }}
{{- toJson $labels }}
{{- end }}

{{/* The metadata of an object that is named after the release and lives in its namespace. */}}
{{- define "sakeeper.metadata" -}}
metadata:
  name: {{ include "sakeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
{{- end }}

{{/* A role and its binding. Takes root, name, rules, any annotations, and a namespace unless it is cluster-wide. */}}
{{- define "sakeeper.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ quote $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "sakeeper.labels" $.root | nindent 4 }}
  {{- with $.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $.name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "sakeeper.name" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules: {{- $.rules | trim | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* The statuses that this release's controller wrote, as a JSON list. */}}
{{- define "sakeeper.statuses" -}}
{{- $statuses := list }}
{{- if .Capabilities.APIVersions.Has "sakeeper.dev/v1alpha1" }}
{{- range dig "items" list (lookup "sakeeper.dev/v1alpha1" "ServiceAccountPolicy" "" "") }}
{{- if eq (dig "status" "lease" "" .) (printf "%s/%s" $.Release.Namespace (include "sakeeper.name" $)) }}
{{- $statuses = append $statuses .status }}
{{- end }}
{{- end }}
{{- end }}
{{- toJson $statuses }}
{{- end }}

{{/* The arguments in the Deployment as it is before this upgrade, as a JSON list. */}}
{{- define "sakeeper.runningArgs" -}}
{{- $args := list }}
{{- $deployment := lookup "apps/v1" "Deployment" .Release.Namespace (include "sakeeper.name" .) }}
{{- range dig "spec" "template" "spec" "containers" list $deployment }}
{{- $args = concat $args (.args | default list) }}
{{- end }}
{{- $args | default list | toJson }}
{{- end }}

{{/* The names that copies may have, as a JSON list. */}}
{{- define "sakeeper.copies" -}}
{{- $names := list }}
{{- range .Values.allowedSecrets }}
{{- $names = append $names (regexFind "[^/=]+$" .) }}
{{- end }}
{{- uniq $names | toJson }}
{{- end }}

{{/*
The names of copies that are no longer allowed and may still exist, as a JSON list: revokeSecrets,
and those that the running Deployment names, until a policy's status shows that they are gone.
A status can only end such a right, because sakeeper itself writes it.
*/}}
{{- define "sakeeper.revoked" -}}
{{- $deleted := list }}
{{- $counted := list }}
{{- range include "sakeeper.statuses" . | fromJsonArray }}
{{- $deleted = concat $deleted (dig "revokeSecrets" list .) }}
{{- $counted = concat $counted (dig "secrets" dict . | keys) }}
{{- end }}

{{- $names := .Values.revokeSecrets | default list }}
{{- range include "sakeeper.runningArgs" . | fromJsonArray }}
{{- $copy := regexFind "[^/=]+$" . }}
{{- $isGone := and (has $copy $deleted) (not (has $copy $counted)) }}
{{- if or (hasPrefix "--allow-secret=" .) (and (hasPrefix "--revoke-secret=" .) (not $isGone)) }}
{{- $names = append $names $copy }}
{{- end }}
{{- end }}
{{- range include "sakeeper.copies" . | fromJsonArray }}
{{- $names = without $names . }}
{{- end }}
{{- uniq $names | toJson }}
{{- end }}

{{/* What the controller's pods and the uninstall hook's have in common. */}}
{{- define "sakeeper.pod" -}}
serviceAccountName: {{ include "sakeeper.name" . }}
automountServiceAccountToken: true
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
priorityClassName: {{ quote .Values.priorityClassName }}
nodeSelector: {{ toJson .Values.nodeSelector }}
{{- with .Values.affinity }}
affinity: {{ toJson . }}
{{- end }}
tolerations: {{ toJson .Values.tolerations }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  {{- if .Values.registry.keepVolume }}
  fsGroup: 65532
  {{- end }}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "sakeeper.container" -}}
name: sakeeper
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
