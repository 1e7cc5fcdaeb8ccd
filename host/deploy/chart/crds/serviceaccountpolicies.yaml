apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceaccountpolicies.sakeeper.dev
  annotations:
    # Raise it with each change, so that upgrades replace an older definition and never a newer one.
    sakeeper.dev/revision: "3"
spec:
  group: sakeeper.dev
  scope: Cluster
  names:
    kind: ServiceAccountPolicy
    listKind: ServiceAccountPolicyList
    plural: serviceaccountpolicies
    singular: serviceaccountpolicy
    shortNames: [sapolicy]
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: In scope, type: integer, jsonPath: .status.inScope}
        - {name: Failing, type: integer, jsonPath: .status.failing}
        - {name: Held, type: integer, jsonPath: .status.heldRemovals}
        - {name: Left over, type: integer, jsonPath: .status.leftovers}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Priority, type: integer, jsonPath: .spec.priority, priority: 1}
        - {name: Module, type: string, jsonPath: .status.accepted.spec.module, priority: 1}
        - {name: Digest, type: string, jsonPath: .status.activeDigest, priority: 1}
      schema:
        openAPIV3Schema:
          description: Decides which ServiceAccounts each namespace has.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              type: object
              # Dropping a misspelt or empty key could widen the scope, so the API server keeps
              # them and the controller refuses them.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                module:
                  description: builtin (the default), kyverno, configmap://NAMESPACE/NAME/KEY, or oci://REGISTRY/REPO with :TAG or @sha256:DIGEST.
                  type: string
                  nullable: true
                refresh:
                  description: Any text. A tag in module is resolved again when this changes.
                  type: string
                  nullable: true
                prune:
                  description: Whether to delete accounts that sakeeper created and no longer wants. The default is false.
                  type: boolean
                  nullable: true
                maxRemovals:
                  description: A version that would remove things from more objects, or overwrite others' values on more, is held. It is also the most accounts that may be deleted in ten minutes. The default is 50.
                  type: integer
                  format: int64
                  minimum: 0
                  nullable: true
                releaseHold:
                  description: Releases the hold with this ID, which status.removals.holdId gives.
                  type: string
                  nullable: true
                priority:
                  description: Of several policies that want different things under one key or name, the highest wins. The default is 0.
                  type: integer
                  format: int64
                  nullable: true
                onDelete:
                  description: Withdraw (the default) takes back what the policy made when it is deleted. Orphan leaves it.
                  type: string
                  nullable: true
                settings:
                  description: Passed to the module.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              # Flux takes a resource with no status for healthy.
              default: {observedGeneration: 0}
              properties:
                observedGeneration: {type: integer, format: int64}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                activeDigest:
                  description: The digest of the module that is serving.
                  type: string
                inScope:
                  description: Namespaces that the policy serves.
                  type: integer
                failing:
                  description: Namespaces that lack something they should have.
                  type: integer
                heldRemovals:
                  description: Objects on which maxRemovals holds a removal or an overwrite.
                  type: integer
                failures:
                  description: The first failing namespaces.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace: {type: string}
                      reason: {type: string}
                      message: {type: string}
                leftovers:
                  description: Objects that keep something of sakeeper's that is not wanted.
                  type: integer
                leftoverNamespaces:
                  description: The first namespaces with leftovers.
                  type: array
                  items:
                    type: object
                    properties:
                      namespace: {type: string}
                      reason: {type: string}
                      message: {type: string}
                bindings:
                  description: The RoleBindings of sakeeper's, when it could last see them.
                  type: integer
                removals:
                  description: The hold that heldRemovals counts.
                  type: object
                  properties:
                    holdId:
                      description: The value for spec.releaseHold.
                      type: string
                    maxRemovals:
                      description: The limit under which it was held.
                      type: integer
                      format: int64
                revokeBindings:
                  description: The controller's --revoke-bindings.
                  type: boolean
                allowedRoles:
                  description: The controller's --allow-role.
                  type: array
                  items: {type: string}
                allowedSubjects:
                  description: The controller's --allow-subject.
                  type: array
                  items: {type: string}
                followed:
                  description: The policies that the controller follows, if there may be several. A * is all of them.
                  type: array
                  items: {type: string}
                lease:
                  description: NAMESPACE/NAME of the Lease that the controller's replicas share.
                  type: string
                allowedSecrets:
                  description: The controller's --allow-secret.
                  type: array
                  items: {type: string}
                revokeSecrets:
                  description: The controller's --revoke-secret.
                  type: array
                  items: {type: string}
                secrets:
                  description: How many copies of each name sakeeper had made, when it could last see them.
                  type: object
                  additionalProperties: {type: integer}
                namespaces:
                  description: The controller's --namespaces.
                  type: array
                  items: {type: string}
                accepted:
                  description: The spec that is serving, with any tag resolved. A restart comes up on it.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    tag: {type: string}
                    id: {type: string}
                previous:
                  description: The spec that served before it, for a rollback.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    tag: {type: string}
                    id: {type: string}
