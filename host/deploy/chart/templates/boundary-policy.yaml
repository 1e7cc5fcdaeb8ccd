{{- /*
RBAC can let a team edit one policy, but cannot keep it from one field. So whatever would take a policy
out of its boundary needs the verb `escalate` on that policy, as RBAC asks for roles. sakeeper's own
account does not have it.
*/}}
{{- /* It is on also where an upgrade reuses values that do not have it. */}}
{{- if ne (toString .Values.protectBoundaries) "false" }}
{{- $name := include "sakeeper.name" . }}
{{- $needs := "needs the verb escalate on that ServiceAccountPolicy; ask a cluster administrator, or someone whom they gave that verb" }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-boundaries
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [sakeeper.dev]
        apiVersions: ["*"]
        resources: [serviceaccountpolicies, serviceaccountpolicies/status]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: not-the-garbage-collector
      expression: >-
        !(request.userInfo.username in
        ['system:serviceaccount:kube-system:generic-garbage-collector', 'system:kube-controller-manager'])
  variables:
    # The policy before and after the write. A create or a delete has one, twice.
    - {name: old, expression: "dyn(oldObject == null ? object : oldObject)"}
    - {name: new, expression: "dyn(object == null ? oldObject : object)"}
    - name: mayEscalate
      expression: >-
        authorizer.group('sakeeper.dev').resource('serviceaccountpolicies')
        .name(variables.old.metadata.name).check('escalate').allowed()
    - {name: controller, expression: "variables.old.metadata.?labels[?'sakeeper.dev/controller'].orValue('')"}
    - name: isThisReleases
      {{- if or .Values.allPolicies .Values.policies }}
      expression: variables.controller in ['{{ $name }}', '']
      {{- else }}
      expression: >-
        variables.controller == '{{ $name }}'
        || (variables.controller == '' && variables.old.metadata.name == {{ toJson .Values.policy.name }})
      {{- end }}
    # Another install is known by its right to write the status of every policy. Its own admission
    # policy tells it from a team that has this right too.
    - name: isItsController
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}'
        || (!variables.isThisReleases && authorizer.group('sakeeper.dev')
          .resource('serviceaccountpolicies').subresource('status').check('patch').allowed())
    - {name: hasBoundary, expression: "variables.old.spec.?boundary.orValue(null) != null"}
    # But for onDelete, which the uninstall hook sets.
    - name: keepsSpec
      expression: >-
        [variables.old.spec, variables.new.spec].all(spec, spec.all(field,
          field == 'onDelete' || variables.old.spec[?field] == variables.new.spec[?field]))
    # An annotation can release a hold, and an owner can have the policy deleted.
    - name: keepsTheRest
      expression: >-
        variables.old.spec.?onDelete == variables.new.spec.?onDelete
        && ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          variables.old.metadata[?field] == variables.new.metadata[?field])
  validations:
    - message: creating a policy {{ $needs }}
      reason: Forbidden
      expression: request.operation != 'CREATE' || variables.mayEscalate
    - message: changing or deleting a policy that has no boundary {{ $needs }}
      reason: Forbidden
      expression: >-
        variables.hasBoundary
        || (request.operation != 'DELETE' && variables.keepsSpec && (variables.keepsTheRest || variables.isItsController))
        || variables.mayEscalate
    - message: changing or dropping spec.boundary {{ $needs }}
      reason: Forbidden
      expression: variables.old.spec.?boundary == variables.new.spec.?boundary || variables.mayEscalate
    # Each of the next three would leave access in place that no narrower boundary could take back.
    - message: changing the label sakeeper.dev/controller {{ $needs }}
      reason: Forbidden
      expression: >-
        variables.controller == variables.new.metadata.?labels[?'sakeeper.dev/controller'].orValue('')
        || variables.mayEscalate
    - message: taking off the finalizer sakeeper.dev/withdraw {{ $needs }}
      reason: Forbidden
      expression: >-
        !('sakeeper.dev/withdraw' in variables.old.metadata.?finalizers.orValue([]))
        || 'sakeeper.dev/withdraw' in variables.new.metadata.?finalizers.orValue([])
        || variables.isItsController || variables.mayEscalate
    - message: setting spec.onDelete to Orphan {{ $needs }}
      reason: Forbidden
      expression: >-
        variables.old.spec.?onDelete.orValue('') == 'Orphan' || variables.new.spec.?onDelete.orValue('') != 'Orphan'
        || variables.isItsController || variables.mayEscalate
    # Or Helm would leave the policy in place when it is taken out of the values.
    - message: changing Helm's annotations or its label app.kubernetes.io/managed-by {{ $needs }}
      reason: Forbidden
      expression: >-
        !variables.old.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
        || (['helm.sh/resource-policy', 'meta.helm.sh/release-name', 'meta.helm.sh/release-namespace'].all(key,
            variables.old.metadata.?annotations[?key] == variables.new.metadata.?annotations[?key])
          && variables.old.metadata.?labels[?'app.kubernetes.io/managed-by']
            == variables.new.metadata.?labels[?'app.kubernetes.io/managed-by'])
        || variables.mayEscalate
    # After a restart, the spec in status.accepted may be the one that serves.
    - message: writing a policy's status {{ $needs }}
      reason: Forbidden
      expression: request.?subResource.orValue('') != 'status' || variables.isItsController || variables.mayEscalate
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-boundaries
  labels: {{- include "sakeeper.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}-boundaries
  validationActions: [Deny]
{{- end }}
