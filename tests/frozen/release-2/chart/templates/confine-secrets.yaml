{{/* RBAC confines sakeeper's writes to Secrets by name. This confines what it does under those names. */}}
{{- if and .Values.confineSecrets (or .Values.allowedSecrets .Values.revokeSecrets) }}
{{- $name := include "sakeeper.name" . }}
{{- $copies := concat (include "sakeeper.copies" . | fromJsonArray) (.Values.revokeSecrets | default list) }}
{{- $token := "'kubernetes.io/service-account-token'" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-secrets
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [secrets], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: by-sakeeper
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    - name: named-as-a-copy
      expression: >-
        (object == null ? oldObject : object).metadata.name in {{ toJson $copies }}
    {{- if .Values.tokenController.keySecret }}
    - name: not-the-token-controllers
      expression: oldObject == null || oldObject.type != {{ $token }}
    {{- end }}
  validations:
    - expression: object == null || object.type != {{ $token }}
      message: sakeeper may not write a ServiceAccount's token
    - expression: >-
        oldObject == null || oldObject.metadata.?annotations[?'sakeeper.dev/managed'].orValue('')
        .contains('"object":"' + request.namespace + '/' + oldObject.metadata.name + '"')
      message: sakeeper may change or delete only the copies that it created
    - expression: object == null || object.metadata.?annotations[?'sakeeper.dev/managed'].hasValue()
      message: sakeeper may write only Secrets that carry its record
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-secrets
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-secrets
  validationActions: [Deny]
{{- end }}
