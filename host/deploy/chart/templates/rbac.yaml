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
{{- else if .Values.revokeBindings }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings]
  # To take a finalizer off, which needs no right to bind the role.
  verbs: [get, list, watch, patch, delete]
{{- end }}
{{- range .Values.allowedRoles }}
- apiGroups: [rbac.authorization.k8s.io]
  resources: [{{ dir . | lower }}s]
  resourceNames: [{{ base . | quote }}]
  verbs: [bind]
{{- end }}
{{- if .Values.allowedSecrets }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ include "sakeeper.copies" . }}
  verbs: [get, list, watch, create, patch, delete]
{{- end }}
{{- /* Without `escalate` it could write only a Role whose rights it has itself. */}}
{{- range include "sakeeper.writableResources" . | fromJsonArray }}
- {{ include "sakeeper.rbacRule" (dict "grant" . "verbs" (list "get" "list" "watch" "create" "patch" "delete") "forRoles" "escalate") }}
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
{{- /* Patching a policy itself is for its finalizer. The admission policy says which policies. */}}
- apiGroups: [sakeeper.dev]
  resources: [serviceaccountpolicies]
  verbs: [get, list, watch, patch]
- apiGroups: [sakeeper.dev]
  resources: [serviceaccountpolicies/status]
  verbs: [patch]
{{- if .Values.upgradeCRD }}
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  resourceNames: [serviceaccountpolicies.sakeeper.dev]
  verbs: [get, patch]
{{- end }}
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

{{/* Its Lease, its certificate, Events about the policy, the modules in ConfigMaps, and its copies of accepted ones. */}}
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
{{- /* To follow a module's ConfigMap, and to keep copies of accepted modules. */}}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch, create, delete]
{{- if .Values.namespaces }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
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

{{- /*
The right to delete the copies of one name. Argo CD renders without seeing the cluster, so it cannot
tell that a grant was dropped; it is told to leave these in place instead.
*/}}
{{- $copies := include "sakeeper.copies" . | fromJsonArray }}
{{- $kept := dict "argocd.argoproj.io/sync-options" "Prune=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- range $copy := concat $copies (include "sakeeper.revoked" . | fromJsonArray) }}
{{- $rule := dict "apiGroups" (list "") "resources" (list "secrets") "resourceNames" (list $copy) "verbs" (list "get" "list" "watch" "delete") }}
{{- range $.Values.namespaces | default (list "") }}
{{- include "sakeeper.grant" (dict "root" $ "name" (print $name "-revoke-" $copy) "namespace" . "annotations" $kept "rules" (list $rule | toYaml)) }}
{{- end }}
{{- end }}

{{- /* The same for each grant of objects. A finalizer would keep a Role in force, so that is patched off. */}}
{{- $writable := include "sakeeper.writableResources" . | fromJsonArray }}
{{- range $grant := concat $writable (include "sakeeper.revokedResources" . | fromJsonArray) }}
{{- $rule := include "sakeeper.rbacRule" (dict "grant" $grant "verbs" (list "get" "list" "watch" "delete") "forRoles" "patch") }}
{{- range $.Values.namespaces | default (list "") }}
{{- include "sakeeper.grant" (dict "root" $ "name" (print $name "-revoke:" (replace "/" ":" $grant)) "namespace" . "annotations" $kept "rules" (print "- " $rule)) }}
{{- end }}
{{- end }}

{{- /* The sources that the rights on copies do not cover, as rules by namespace. */}}
{{- $covered := $writable }}
{{- range $copies }}
{{- $covered = append $covered (print "secrets/" .) }}
{{- end }}
{{- $sources := dict }}
{{- range $resource, $grants := dict "secrets" .Values.allowedSecrets "configmaps" .Values.allowedConfigMaps }}
{{- range $grants }}
{{- $source := splitList "=" . | first }}
{{- $isCovered := or (has $resource $covered) (has (print $resource "/" (base $source)) $covered) }}
{{- if or $.Values.namespaces (not $isCovered) }}
{{- $rule := dict "apiGroups" (list "") "resources" (list $resource) "resourceNames" (list (base $source)) "verbs" (list "list" "watch") }}
{{- $_ := set $sources (dir $source) (append (get $sources (dir $source) | default list) $rule) }}
{{- end }}
{{- end }}
{{- end }}
{{- range $namespace, $rules := $sources }}
{{- include "sakeeper.grant" (dict "root" $ "name" (print $name "-sources") "namespace" $namespace "rules" (uniq $rules | toYaml)) }}
{{- end }}
