{{/*
Created empty and filled in by sakeeper, which may not create them. So Helm owns them, and they
stay gone after an uninstall.
*/}}
{{- if .Values.webhook.enabled }}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: {{ include "sakeeper.name" $ }}
  labels: {{- include "sakeeper.labels" $ | nindent 4 }}
  {{- with $.Values.webhook.annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ quote $key }}: {{ quote $value }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if not .Values.webhook.tlsSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "sakeeper.name" . }}-tls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
{{- end }}
{{- end }}
