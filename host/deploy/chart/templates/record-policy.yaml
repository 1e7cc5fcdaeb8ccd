{{- /*
sakeeper acts on an object's ownership record with its own rights: it deletes what the record says it
created, and puts back the value that the record says was there. So a tenant may not write one.
*/}}
{{- /* It is on also where an upgrade reuses values that do not have it. */}}
{{- if ne (toString .Values.protectRecords) "false" }}
{{- $name := include "sakeeper.name" . }}
{{- $copies := concat (include "sakeeper.copies" . | fromJsonArray) (include "sakeeper.revoked" . | fromJsonArray) }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-records
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    {{- with .Values.namespaces }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
    resourceRules:
      - apiGroups: ["", rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [serviceaccounts, rolebindings{{ if $copies }}, secrets{{ end }}]
        operations: [CREATE, UPDATE]
      {{- range concat (include "sakeeper.writableResources" . | fromJsonArray) (include "sakeeper.revokedResources" . | fromJsonArray) }}
      - {{ include "sakeeper.admissionRule" . }}
      {{- end }}
  matchConditions:
    - name: by-someone-else
      expression: request.userInfo.username != 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    - name: changes-the-record
      expression: >-
        dyn(object).metadata.?annotations[?'sakeeper.dev/managed'].orValue('')
        != (oldObject == null ? '' : dyn(oldObject).metadata.?annotations[?'sakeeper.dev/managed'].orValue(''))
  variables:
    - {name: annotations, expression: "dyn(object).metadata.?annotations.orValue({})"}
    - {name: record, expression: "variables.annotations[?'sakeeper.dev/managed'].orValue('')"}
    - name: oldRecord
      expression: "oldObject == null ? '' : dyn(oldObject).metadata.?annotations[?'sakeeper.dev/managed'].orValue('')"
    - {name: isAccount, expression: "request.resource.group == '' && request.resource.resource == 'serviceaccounts'"}
    # A record about another object gives nothing. A backslash could hide which one it is about,
    # unless the record starts by naming it plainly.
    - name: mayBeAboutIt
      expression: >-
        variables.record.contains('"' + request.?namespace.orValue('') + '/' + dyn(object).metadata.name + '"')
        || (variables.record.contains('\\') && !variables.record.matches(r'^\{"v":\d+,"object":"[^"\\]*"'))
    # An ifNotPresent object is the tenant's, to export and create again. Its record claims nothing.
    - name: claimsNothing
      expression: >-
        variables.oldRecord == '' && variables.record.matches(r'^\{"v":\d+,"object":"[^"\\]*","ifNotPresent":true\}$')
    # managedFields have what the client sent, but not what a webhook added. The server leaves them
    # out where it fails to work them out, so the record may also have nothing that deletes or writes.
    - name: isTheWebhooks
      expression: >-
        variables.isAccount && oldObject == null
        && !dyn(object).metadata.?managedFields.orValue([]).exists(entry,
          entry.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:sakeeper.dev/managed'].hasValue())
        && !variables.record.matches('"(created|was|maxRemovals)":[^{[]')
    # An administrator, a restore or another sakeeper. A RoleBinding gives neither right.
    - name: isTrusted
      expression: >-
        authorizer.group(request.resource.group).resource(request.resource.resource).check('patch').allowed()
        || authorizer.group('sakeeper.dev').resource('serviceaccountpolicies').subresource('status').check('patch').allowed()
  validations:
    - message: only sakeeper may write the annotation sakeeper.dev/managed; take it out of your manifest
      reason: Forbidden
      expression: "!variables.mayBeAboutIt || variables.claimsNothing || variables.isTheWebhooks || variables.isTrusted"
    # Or sakeeper could no longer end it.
    - message: a binding that expires keeps sakeeper.dev/managed
      reason: Forbidden
      expression: >-
        request.resource.resource != 'rolebindings' || !variables.oldRecord.contains('"expiresAt":"')
        || variables.isTrusted
    # Or sakeeper could no longer take back a cloud identity.
    - message: an account keeps sakeeper.dev/managed for as long as it has an annotation that sakeeper set
      reason: Forbidden
      expression: >-
        !variables.isAccount || variables.oldRecord == '' || variables.isTrusted
        || !variables.annotations.exists(key,
          variables.oldRecord.contains('"' + key + '":{"set":"' + variables.annotations[key]
            .replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n') + '"'))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-records
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-records
  validationActions: [Deny]
{{- end }}
