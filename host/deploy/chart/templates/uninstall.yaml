{{- /*
An uninstall withdraws nothing. Helm deletes the policies together with the controller, which would
leave them waiting on their finalizers, so this takes those off first.

`kubectl apply` would run the Job at once, so it is left out unless Helm sees the cluster or Argo CD renders it.
*/}}
{{- $hasHooks := or (lookup "v1" "Namespace" "" "default") (.Capabilities.APIVersions.Has "argoproj.io/v1alpha1") }}
{{- if and $hasHooks (or .Values.policy.create .Values.policies) }}
{{- $name := include "sakeeper.name" . }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      # Without the labels that the Service selects, and without a sidecar, which would never end.
      labels: {sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      restartPolicy: Never
      {{- include "sakeeper.pod" . | nindent 6 }}
      containers:
        - {{- include "sakeeper.container" . | nindent 10 }}
          args: [policy, orphan, --selector=sakeeper.dev/controller={{ $name }}]
{{- end }}
