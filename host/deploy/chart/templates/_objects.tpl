{{/* Grants of objects. Each is spelt RESOURCE or RESOURCE/NAME, and each list here is JSON. */}}

{{/* The names that copies of ConfigMaps may have. */}}
{{- define "sakeeper.configMapCopies" -}}
{{- $names := list }}
{{- range .Values.allowedConfigMaps }}
{{- $names = append $names (regexFind "[^/=]+$" .) }}
{{- end }}
{{- uniq $names | toJson }}
{{- end }}

{{/* What sakeeper may write: allowedResources, and the copies of allowedConfigMaps. */}}
{{- define "sakeeper.writableResources" -}}
{{- $grants := .Values.allowedResources | default list }}
{{- range include "sakeeper.configMapCopies" . | fromJsonArray }}
{{- $grants = append $grants (print "configmaps/" .) }}
{{- end }}
{{- uniq $grants | toJson }}
{{- end }}

{{/*
What is no longer allowed and may still exist: revokeResources, and what the running Deployment
names, until a policy's status shows that it is gone.
A status can only end such a right, because sakeeper itself writes it.
*/}}
{{- define "sakeeper.revokedResources" -}}
{{- $deleted := list }}
{{- $counted := list }}
{{- range include "sakeeper.statuses" . | fromJsonArray }}
{{- $deleted = concat $deleted (dig "revokeResources" list .) }}
{{- $counted = concat $counted (dig "resources" dict . | keys) }}
{{- end }}

{{- $grants := .Values.revokeResources | default list }}
{{- range include "sakeeper.runningArgs" . | fromJsonArray }}
{{- $grant := splitList "=" . | last }}
{{- $isGone := and (has $grant $deleted) (not (has $grant $counted)) }}
{{- if or (hasPrefix "--allow-resource=" .) (and (hasPrefix "--revoke-resource=" .) (not $isGone)) }}
{{- $grants = append $grants $grant }}
{{- else if hasPrefix "--allow-configmap=" . }}
{{- $grants = append $grants (print "configmaps/" (base $grant)) }}
{{- end }}
{{- end }}

{{- $writable := include "sakeeper.writableResources" . | fromJsonArray }}
{{- $revoked := list }}
{{- range uniq $grants }}
{{- if not (or (has . $writable) (has (dir .) $writable)) }}
{{- $revoked = append $revoked . }}
{{- end }}
{{- end }}
{{- toJson $revoked }}
{{- end }}

{{/* Where no object is written. A pod or a Role in sakeeper's own namespace could take its account. */}}
{{- define "sakeeper.protectedNamespaces" -}}
{{- $listed := .Values.protectedNamespaces }}
{{- /* With --reuse-values, a value that is newer than the release is missing. */}}
{{- if not (kindIs "slice" $listed) }}
{{- $listed = list "kube-system" "kube-public" "kube-node-lease" }}
{{- end }}
{{- append $listed .Release.Namespace | uniq | toJson }}
{{- end }}

{{/* Takes a grant. Gives its apiGroups, resources and any resourceNames, as RBAC and admission spell them. */}}
{{- define "sakeeper.resourceRule" -}}
{{- $resource := splitList "/" . | first }}
{{- $plural := splitList "." $resource | first }}
{{- $group := splitList "." $resource | rest | join "." }}
{{- if has $resource (list "serviceaccounts" "secrets" "rolebindings.rbac.authorization.k8s.io" "rolebindings.authorization.openshift.io") }}
{{- fail (print "take " . " out of allowedResources and revokeResources: accounts need no grant, Secrets have allowedSecrets, and RoleBindings have allowedRoles") }}
{{- end }}
{{- /* Admission refuses writes of other cluster-scoped resources, but cannot of these. */}}
{{- if has $group (list "admissionregistration.k8s.io" "apiextensions.k8s.io" "sakeeper.dev") }}
{{- fail (print "take " . " out of allowedResources and revokeResources: it is cluster-scoped") }}
{{- end }}
{{- $rule := dict "apiGroups" (list $group) "resources" (list $plural) }}
{{- if contains "/" . }}
{{- $_ := set $rule "resourceNames" (list (base .)) }}
{{- end }}
{{- toJson $rule }}
{{- end }}

{{/* Takes a grant, its verbs, and one more verb that only Roles need. Gives an RBAC rule. */}}
{{- define "sakeeper.rbacRule" -}}
{{- $verbs := .verbs }}
{{- if eq (splitList "/" .grant | first) "roles.rbac.authorization.k8s.io" }}
{{- $verbs = append $verbs .forRoles }}
{{- end }}
{{- set (include "sakeeper.resourceRule" .grant | fromJson) "verbs" $verbs | toJson }}
{{- end }}

{{/* Takes a grant. Gives an admission policy's rule for its creates and updates, and for no subresource. */}}
{{- define "sakeeper.admissionRule" -}}
{{- $writes := dict "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE") }}
{{- merge (include "sakeeper.resourceRule" . | fromJson) $writes | toJson }}
{{- end }}
