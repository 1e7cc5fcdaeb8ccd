{{- if .Values.policy.create }}
{{- /* Server-side apply turns a map into null when the last key that it applied is taken out. */}}
{{- $spec := ternary (omit .Values.policy.spec "settings") .Values.policy.spec (eq (toJson .Values.policy.spec.settings) "{}") }}
{{- if and (empty $spec) .Release.IsUpgrade (.Capabilities.APIVersions.Has "sakeeper.dev/v1alpha1") }}
{{- range dig "metadata" "managedFields" list (lookup "sakeeper.dev/v1alpha1" "ServiceAccountPolicy" "" .Values.policy.name) }}
{{- if and (eq .manager "helm") (omit (dig "fieldsV1" "f:spec" dict .) ".") }}
{{- $spec = dict "module" "builtin" }}
{{- end }}
{{- end }}
{{- end }}
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: {{ quote .Values.policy.name }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec: {{ toJson $spec }}
{{- end }}
