{{- $policies := deepCopy (.Values.policies | default dict) }}
{{- if .Values.policy.create }}
{{- if hasKey $policies .Values.policy.name }}
{{- fail (printf "policies.%s has the name of `policy`; rename one, or set policy.create=false" .Values.policy.name) }}
{{- end }}
{{- $_ := set $policies .Values.policy.name .Values.policy.spec }}
{{- end }}
{{- range $name, $given := $policies }}
{{- /* Server-side apply turns a map into null when the last key that it applied is taken out. */}}
{{- $spec := ternary (omit $given "settings") $given (eq (toJson $given.settings) "{}") }}
{{- if and (empty $spec) $.Release.IsUpgrade ($.Capabilities.APIVersions.Has "sakeeper.dev/v1alpha1") }}
{{- range dig "metadata" "managedFields" list (lookup "sakeeper.dev/v1alpha1" "ServiceAccountPolicy" "" $name) }}
{{- if and (eq .manager "helm") (omit (dig "fieldsV1" "f:spec" dict .) ".") }}
{{- $spec = dict "module" "builtin" }}
{{- end }}
{{- end }}
{{- end }}
---
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: {{ quote $name }}
  labels: {{- include "sakeeper.labels" $ | nindent 4 }}
    sakeeper.dev/controller: {{ include "sakeeper.name" $ }}
spec: {{ toJson $spec }}
{{- end }}
