{{- with .Values.moduleKeys }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sakeeper.name" $ }}-module-keys
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "sakeeper.labels" $ | nindent 4 }}
data: {{ toJson . }}
{{- end }}
