{{- $name := include "sakeeper.name" . }}
{{- /* With --reuse-values, a value that is newer than the release is missing. */}}
{{- with .Values.prometheusRule }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ include "sakeeper.labelsWith" (list $ .labels) }}
spec: {{ $.Files.Get "files/alerts.yaml" | replace `job="sakeeper"` (printf "job=%q" $name) | fromYaml | toJson }}
{{- end }}
{{- end }}
{{- with .Values.grafanaDashboard }}
{{- if .enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ include "sakeeper.labelsWith" (list $ (.labels | default (dict "grafana_dashboard" "1"))) }}
  annotations: {{ toJson (.annotations | default dict) }}
data:
  sakeeper.json: {{ $.Files.Get "files/dashboard.json" | quote }}
{{- end }}
{{- end }}
