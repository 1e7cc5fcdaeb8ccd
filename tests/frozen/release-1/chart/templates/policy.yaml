{{- if .Values.policy.create }}
apiVersion: sakeeper.dev/v1alpha1
kind: ServiceAccountPolicy
metadata:
  name: {{ quote .Values.policy.name }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec: {{ toJson .Values.policy.spec }}
{{- end }}
