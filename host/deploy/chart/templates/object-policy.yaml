{{- /*
As admission-policy.yaml, for objects of any kind and for ConfigMaps: sakeeper's account can change
and delete only what it created.
*/}}
{{- if .Values.confineSecrets }}
{{- $name := include "sakeeper.name" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-objects
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # Under Argo CD the rights to clean up outlast a grant, and the chart cannot see which they are.
      - {apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: [DELETE]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: [v1], resources: [roles], operations: [UPDATE]}
      # It may always create these in its own namespace.
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
      {{- range include "sakeeper.writableResources" . | fromJsonArray }}
      - {{ include "sakeeper.admissionRule" . }}
      {{- end }}
    # The policy {{ $name }} covers the first two. An Event has no record.
    excludeResourceRules:
      - {apiGroups: [""], apiVersions: ["*"], resources: [serviceaccounts, secrets], operations: ["*"]}
      - {apiGroups: [rbac.authorization.k8s.io], apiVersions: ["*"], resources: [rolebindings], operations: ["*"]}
      - {apiGroups: [""], apiVersions: ["*"], resources: [events], operations: [CREATE]}
  matchConditions:
    - name: by-sakeeper
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    - name: not-its-lease-or-a-kept-module
      expression: >-
        !(request.?namespace.orValue('') == '{{ .Release.Namespace }}' && has(request.name)
        && ((request.resource.resource == 'leases' && request.name == '{{ $name }}')
          || (request.resource.resource == 'configmaps' && request.name.startsWith('sakeeper-kept-'))))
  variables:
    - {name: home, expression: "request.?namespace.orValue('')"}
    - {name: new, expression: "dyn(object == null ? oldObject : object).metadata"}
    - {name: old, expression: "dyn(oldObject == null ? object : oldObject).metadata"}
    - {name: newRecord, expression: "variables.new.?annotations[?'sakeeper.dev/managed'].orValue('')"}
    - {name: oldRecord, expression: "variables.old.?annotations[?'sakeeper.dev/managed'].orValue('')"}
    # How a record names this object, in JSON.
    - name: mention
      expression: >-
        '"object":"' + variables.home + '/' + variables.new.name.replace('\\', '\\\\').replace('"', '\\"') + '"'
    # The record of an ifNotPresent object says neither, because that object is the tenant's.
    - name: wasItsOwn
      expression: >-
        variables.oldRecord.contains(variables.mention)
        && (variables.oldRecord.contains('"created":true') || variables.oldRecord.contains('"restored":true'))
    # `kubectl replace` drops the record, but leaves sakeeper in managedFields, which it cannot join by itself.
    - name: lostItsRecord
      expression: >-
        !variables.oldRecord.contains(variables.mention + ',"ifNotPresent":true')
        && variables.old.?managedFields.orValue([]).exists(entry, entry.?manager.orValue('') == 'sakeeper')
    - name: isProtected
      expression: >-
        variables.home in {{ include "sakeeper.protectedNamespaces" . }}
        && !(request.resource.group == '' && request.resource.resource == 'configmaps'
          && variables.new.name in {{ include "sakeeper.configMapCopies" . }})
  validations:
    - message: sakeeper may not write a cluster-scoped object
      expression: variables.new[?'namespace'].orValue('') != ''
    # A new version's manifests are tried by dry runs, which have no record.
    - message: the objects that sakeeper writes must carry its record
      expression: >-
        request.operation == 'DELETE' || variables.newRecord.contains(variables.mention)
        || (request.operation == 'CREATE' && request.dryRun)
    - message: sakeeper may change or delete only the objects that it created
      expression: request.operation == 'CREATE' || variables.wasItsOwn || variables.lostItsRecord
    # What it made before the namespace was protected, it has to be able to take back.
    - message: sakeeper may not write objects in the chart's protectedNamespaces, or in its own
      expression: "!variables.isProtected || (request.operation != 'CREATE' && variables.wasItsOwn)"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-objects
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-objects
  validationActions: [Deny]
{{- end }}
