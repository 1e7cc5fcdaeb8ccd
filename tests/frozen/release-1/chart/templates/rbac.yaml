{{/* What sakeeper does in each namespace that it serves. */}}
{{- define "sakeeper.rules.served" }}
- apiGroups: [""]
  resources: [serviceaccounts]
  verbs: [get, list, watch, create, patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- if .Values.allowedRoles }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- range .Values.allowedRoles }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ dir . | lower }}s]
  resourceNames: [{{ base . | quote }}]
  verbs: [bind]
{{- end }}
{{- if .Values.tokenController.keySecret }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch, patch, delete]
{{- end }}
{{- end }}

{{- define "sakeeper.rules.cluster" }}
- apiGroups: [""]
  resources: [namespaces]
  {{- with .Values.namespaces }}
  resourceNames: {{ toJson . }}
  {{- end }}
  verbs: [get, list, watch]
- apiGroups: [sakeeper.dev]
  resources: [serviceaccountpolicies]
  resourceNames: [{{ quote .Values.policy.name }}]
  verbs: [get, list, watch]
- apiGroups: [sakeeper.dev]
  resources: [serviceaccountpolicies/status]
  resourceNames: [{{ quote .Values.policy.name }}]
  verbs: [patch]
{{- if .Values.webhook.enabled }}
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  resourceNames: [{{ include "sakeeper.name" . }}]
  verbs: [get, list, watch, patch]
{{- end }}
{{- if not .Values.namespaces }}
{{- include "sakeeper.rules.served" . }}
{{- end }}
{{- end }}

{{/* Its Lease, its certificate, and the modules that `sakeeper policy push` uploads. */}}
{{- define "sakeeper.rules.own" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "sakeeper.name" . }}]
  verbs: [get, list, watch, update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [get]
{{- if and .Values.webhook.enabled (not .Values.webhook.tlsSecret) }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [{{ include "sakeeper.name" . }}-tls]
  verbs: [get, list, watch, patch]
{{- end }}
{{- end }}

{{- $name := include "sakeeper.name" . }}
apiVersion: v1
kind: ServiceAccount
{{ include "sakeeper.metadata" . }}
{{- include "sakeeper.grant" (dict "root" . "name" $name "rules" (include "sakeeper.rules.cluster" .)) }}
{{- include "sakeeper.grant" (dict "root" . "name" (print $name "-own") "namespace" .Release.Namespace "rules" (include "sakeeper.rules.own" .)) }}
{{- range .Values.namespaces }}
{{- include "sakeeper.grant" (dict "root" $ "name" $name "namespace" . "rules" (include "sakeeper.rules.served" $)) }}
{{- end }}
