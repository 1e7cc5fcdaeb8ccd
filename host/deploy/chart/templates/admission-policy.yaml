{{- /*
RBAC can confine sakeeper's account only by kind and name. This confines what it does with those
rights, so that a stolen token can neither act as another account nor take others' access away.
*/}}
{{- if .Values.confineSecrets }}
{{- $name := include "sakeeper.name" . }}
{{- $token := "'kubernetes.io/service-account-token'" }}

{{- /* A lookup costs the API server far less than a pattern, of which it allows only so many. */}}
{{- $subjects := dict }}
{{- $patterns := list }}
{{- range .Values.allowedSubjects }}
{{- if regexMatch "[*?]" . }}
{{- /* As for sakeeper itself, a run of `*` stands for at least one character. */}}
{{- $patterns = append $patterns (printf "^%s$" (regexReplaceAll `\*+` . "*" | regexQuoteMeta | replace `\*` ".+" | replace `\?` ".")) }}
{{- else }}
{{- $_ := set $subjects . true }}
{{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", rbac.authorization.k8s.io]
        apiVersions: [v1]
        resources: [secrets, rolebindings]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: ["", admissionregistration.k8s.io]
        apiVersions: [v1]
        resources: [serviceaccounts, mutatingwebhookconfigurations, validatingwebhookconfigurations]
        operations: [UPDATE, DELETE]
      {{- if not (or .Values.allPolicies .Values.policies) }}
      - apiGroups: [sakeeper.dev]
        apiVersions: ["*"]
        resources: [serviceaccountpolicies, serviceaccountpolicies/status]
        operations: [UPDATE]
      {{- end }}
  matchConditions:
    - name: by-sakeeper
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
    - name: not-its-certificate
      expression: >-
        !(request.resource.resource == 'secrets' && request.operation == 'UPDATE'
        && request.namespace == '{{ .Release.Namespace }}' && request.name == '{{ $name }}-tls')
    {{- if .Values.tokenController.keySecret }}
    - name: not-the-token-controllers
      expression: oldObject == null || dyn(oldObject).?type.orValue('') != {{ $token }}
    {{- end }}
  variables:
    - {name: resource, expression: request.resource.resource}
    - {name: new, expression: "dyn(object == null ? oldObject : object)"}
    - {name: old, expression: "dyn(oldObject == null ? object : oldObject)"}
    # The ownership records from before and after the write. A create or a delete has one, twice.
    - name: records
      expression: >-
        [variables.old, variables.new].map(side, side.metadata.?annotations[?'sakeeper.dev/managed'].orValue(''))
    # How a record names this object, in JSON.
    - name: mention
      expression: >-
        '"object":"' + request.namespace + '/'
        + variables.new.metadata.name.replace('\\', '\\\\').replace('"', '\\"') + '"'
    - name: hasItsRecord
      expression: variables.records.all(record, record.contains(variables.mention))
    - name: saysCreated
      expression: variables.records.map(record, record.contains('"created":true'))
    - {name: allowedSubjects, expression: {{ toJson $subjects | quote }}}
    - {name: allowedPatterns, expression: {{ toJson $patterns | quote }}}
    # From before and after the write, spelt as in allowedSubjects.
    - name: subjects
      expression: >-
        [variables.old, variables.new].map(side, side.?subjects.orValue([]).map(subject, subject.kind + '/'
        + (subject.kind == 'ServiceAccount' ? subject[?'namespace'].orValue(request.namespace) + '/' : '')
        + subject.name))
  validations:
    - message: sakeeper may not write a ServiceAccount's token
      expression: variables.resource != 'secrets' || variables.new.type != {{ $token }}
    - message: sakeeper may change or delete only the copies that it created, and they keep its record
      expression: variables.resource != 'secrets' || variables.hasItsRecord
    - message: sakeeper may change or delete only the bindings that it created, and they keep its record
      expression: variables.resource != 'rolebindings' || variables.hasItsRecord
    - message: sakeeper may not give its own account a role; leave that account out of the policy
      expression: >-
        variables.resource != 'rolebindings' || request.operation == 'DELETE'
        || !('ServiceAccount/{{ .Release.Namespace }}/{{ $name }}' in variables.subjects[1])
        || (request.operation == 'UPDATE' && variables.subjects[1] == variables.subjects[0])
    - message: sakeeper may bind only a namespace's own accounts, and the chart's allowedSubjects
      expression: >-
        variables.resource != 'rolebindings' || request.operation == 'DELETE'
        || variables.subjects[1].all(subject,
          subject.startsWith('ServiceAccount/' + request.namespace + '/')
          || subject in variables.allowedSubjects
          || variables.allowedPatterns.exists(pattern, subject.matches(pattern)
            && (!subject.matches('^\\w+/system:') || pattern.matches('^.\\w+/system:')))
          || (request.operation == 'UPDATE' && subject in variables.subjects[0]))
    - message: sakeeper may delete only the accounts that it created
      expression: >-
        variables.resource != 'serviceaccounts' || variables.saysCreated[0]
        || (request.operation == 'UPDATE' && !variables.saysCreated[1])
    - message: sakeeper may change only the policies that it follows
      expression: >-
        variables.resource != 'serviceaccountpolicies' || request.name == {{ toJson .Values.policy.name }}
        || variables.old.metadata.?labels[?'sakeeper.dev/controller'].orValue('') == '{{ $name }}'
    - message: sakeeper's webhooks may see only ServiceAccounts, its policies and its probe
      expression: >-
        variables.new.?webhooks.orValue([]).all(hook, hook in variables.old.?webhooks.orValue([])
        || hook.?rules.orValue([]).all(rule,
          rule.resources in [['serviceaccounts'], ['serviceaccountpolicies']]
          || (rule.resources == ['events'] && hook.objectSelector.?matchLabels[?'sakeeper.dev/probe'].hasValue())))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
