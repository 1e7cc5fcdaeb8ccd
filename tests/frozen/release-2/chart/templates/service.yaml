apiVersion: v1
kind: Service
{{ include "sakeeper.metadata" . }}
spec:
  selector: {{- include "sakeeper.selector" . | nindent 4 }}
  ports:
    - {name: admin, port: 8080, targetPort: admin}
    {{- if .Values.webhook.enabled }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "sakeeper.metadata" . }}
    {{- range $key, $value := .Values.serviceMonitor.labels }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
spec:
  selector:
    matchLabels: {{- include "sakeeper.selector" . | nindent 6 }}
  endpoints:
    - {port: admin, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
