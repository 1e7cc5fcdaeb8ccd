apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serviceaccountpolicies.sakeeper.dev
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
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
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
                  description: builtin (the default), configmap://NAMESPACE/NAME/KEY, or oci://REGISTRY/REPO with :TAG or @sha256:DIGEST.
                  type: string
                  nullable: true
                prune:
                  description: Whether to delete accounts that sakeeper created and no longer wants. The default is false.
                  type: boolean
                  nullable: true
                maxRemovals:
                  description: A new policy that would remove things from more objects has those removals held. The default is 50.
                  type: integer
                  format: int64
                  minimum: 0
                  nullable: true
                settings:
                  description: Passed to the module.
                  type: object
                  nullable: true
                  x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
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
                  description: Objects whose removals maxRemovals holds.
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
                allowedRoles:
                  description: The controller's --allow-role.
                  type: array
                  items: {type: string}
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
                previous:
                  description: The spec that served before it, for a rollback.
                  type: object
                  properties:
                    generation: {type: integer, format: int64}
                    spec: {type: object, x-kubernetes-preserve-unknown-fields: true}
