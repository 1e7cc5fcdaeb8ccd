{{/*
Helm installs crds/ once, and would delete a CRD in templates/, with every policy, on uninstall. It
never deletes a hook that is a CRD. Only Helm 4 can apply one that exists, and only if nobody else
manages it; otherwise the controller does this as it starts.
*/}}
{{- if and .Values.upgradeCRD .Release.IsUpgrade (semverCompare ">=4.0.0-0" .Capabilities.HelmVersion.Version) }}
{{- $crd := .Files.Get "crds/serviceaccountpolicies.yaml" | fromYaml }}
{{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
{{- $managers := list }}
{{- range dig "metadata" "managedFields" list $live }}
{{- if dig "fieldsV1" "f:spec" "" . }}
{{- $managers = append $managers (print .manager " " .operation) }}
{{- end }}
{{- end }}
{{- $revision := "sakeeper.dev/revision" }}
{{- if and (eq (join "," $managers) "helm Apply") (lt (dig "metadata" "annotations" $revision "1" $live | atoi) (get $crd.metadata.annotations $revision | atoi)) }}
{{- $_ := set $crd.metadata.annotations "helm.sh/hook" "pre-upgrade" }}
{{ toYaml $crd }}
{{- end }}
{{- end }}
