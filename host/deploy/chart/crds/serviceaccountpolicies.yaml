apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    sakeeper.dev/revision: "5"
  name: serviceaccountpolicies.sakeeper.dev
spec:
  group: sakeeper.dev
  names:
    kind: ServiceAccountPolicy
    listKind: ServiceAccountPolicyList
    plural: serviceaccountpolicies
    shortNames:
    - sapolicy
    singular: serviceaccountpolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.inScope
      name: In scope
      type: integer
    - jsonPath: .status.failing
      name: Failing
      type: integer
    - jsonPath: .status.heldRemovals
      name: Held
      type: integer
    - jsonPath: .status.leftovers
      name: Left over
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.priority
      name: Priority
      priority: 1
      type: integer
    - jsonPath: .status.accepted.spec.module
      name: Module
      priority: 1
      type: string
    - jsonPath: .status.activeDigest
      name: Digest
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Decides which ServiceAccounts each namespace has.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              boundary:
                description: >-
                  What this policy may reach. The one in force is always the latest spec's,
                  whichever version is serving.
                nullable: true
                properties:
                  accountAnnotations:
                    description: The keys of the annotations that it may set on accounts.
                    items:
                      type: string
                    type: array
                  configMaps:
                    description: The ConfigMaps that it may copy, spelt in the same way.
                    items:
                      type: string
                    type: array
                  modules:
                    description: The values that spec.module may have, beside builtin and kyverno.
                    items:
                      type: string
                    type: array
                  namespaces:
                    description: The only namespaces that it sees.
                    properties:
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: It has all these labels.
                        type: object
                      names:
                        description: The namespace has one of these names.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  resources:
                    description: The objects that it may own, as RESOURCE or RESOURCE/NAME, with no wildcards.
                    items:
                      type: string
                    type: array
                  roles:
                    description: The roles that it may bind, as ClusterRole/NAME or Role/NAME.
                    items:
                      type: string
                    type: array
                  secrets:
                    description: >-
                      The Secrets that it may copy, as NAMESPACE/NAME, or NAMESPACE/NAME=COPY for
                      only that copy.
                    items:
                      type: string
                    type: array
                  subjects:
                    description: >-
                      Whom it may bind beside a namespace's own accounts, as Group/NAME, User/NAME or
                      ServiceAccount/NAMESPACE/NAME.
                    items:
                      type: string
                    type: array
                required:
                - namespaces
                type: object
                x-kubernetes-map-type: atomic
                x-kubernetes-preserve-unknown-fields: true
              maxRemovals:
                description: >-
                  A version that would remove things from more objects, or overwrite others'
                  values on more, is held. It is also the most accounts that may be deleted in ten
                  minutes. The default is 50.
                format: int64
                minimum: 0.0
                nullable: true
                type: integer
              module:
                description: >-
                  builtin, kyverno, ./FILE.wasm (in a file only), configmap://NAMESPACE/NAME/KEY,
                  or oci://REGISTRY/REPO with :TAG or @sha256:DIGEST. The default is builtin.
                nullable: true
                type: string
              onDelete:
                description: "What becomes of what the policy made when it is deleted. The default is Withdraw. Withdraw: The policy is treated as wanting nothing, under its `prune` and `maxRemovals`. Orphan: It stays."
                nullable: true
                type: string
              priority:
                description: >-
                  Of several policies that want different things under one key or name, the
                  highest wins. The default is 0.
                format: int64
                nullable: true
                type: integer
              prune:
                description: >-
                  Whether to delete accounts that sakeeper created and the policy no longer
                  wants. The default is false.
                nullable: true
                type: boolean
              refresh:
                description: Any text. A tag in `module` is resolved again when this changes.
                nullable: true
                type: string
              releaseHold:
                description: Releases the hold with this ID, which `sakeeper plan` and the status print.
                nullable: true
                type: string
              settings:
                description: Passed to the module.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            default:
              observedGeneration: 0
            description: What the controller has made of the policy.
            properties:
              accepted:
                description: The spec that is serving, with any tag resolved. A restart comes up on it.
                properties:
                  generation:
                    description: >-
                      The generation that had this spec. 0 if it came from an earlier resource of the
                      same name.
                    format: int64
                    type: integer
                  id:
                    description: The version's ID, once all of it has been let in. Older statuses have none.
                    type: string
                  spec:
                    description: The spec, with any tag resolved.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tag:
                    description: The module as it was written, if that was a tag.
                    type: string
                type: object
              activeDigest:
                description: The digest of the module that is serving.
                type: string
              allowedConfigMaps:
                description: The controller's --allow-configmap.
                items:
                  type: string
                type: array
              allowedResources:
                description: The controller's --allow-resource.
                items:
                  type: string
                type: array
              allowedRoles:
                description: The controller's --allow-role.
                items:
                  type: string
                type: array
              allowedSecrets:
                description: The controller's --allow-secret.
                items:
                  type: string
                type: array
              allowedSubjects:
                description: The controller's --allow-subject.
                items:
                  type: string
                type: array
              bindings:
                description: The RoleBindings of sakeeper's, when it could last see them.
                type: integer
              conditions:
                description: Ready, and any warnings.
                items:
                  description: One aspect of the policy's state.
                  properties:
                    lastTransitionTime:
                      description: When the condition's status last changed.
                      format: date-time
                      type: string
                    message:
                      description: Why, for people.
                      type: string
                    observedGeneration:
                      description: The generation that the condition is about.
                      format: int64
                      type: integer
                    reason:
                      description: Why, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: The condition's name, such as Ready.
                      type: string
                  required:
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failing:
                description: Namespaces that lack something they should have.
                type: integer
              failures:
                description: The first failing namespaces.
                items:
                  description: What is wrong in one namespace.
                  properties:
                    message:
                      type: string
                    namespace:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              followed:
                description: >-
                  The policies that the controller follows, if there may be several. A * is all
                  of them.
                items:
                  type: string
                type: array
              heldRemovals:
                description: Objects on which maxRemovals holds a removal or an overwrite.
                type: integer
              inScope:
                description: Namespaces that the policy serves.
                type: integer
              installedByChart:
                description: The controller's --installed-by-chart.
                type: boolean
              lease:
                description: NAMESPACE/NAME of the Lease that the controller's replicas share.
                type: string
              leftoverNamespaces:
                description: The first namespaces with leftovers.
                items:
                  description: What is wrong in one namespace.
                  properties:
                    message:
                      type: string
                    namespace:
                      type: string
                    reason:
                      type: string
                  type: object
                type: array
              leftovers:
                description: Objects that keep something of sakeeper's that is not wanted.
                type: integer
              namespaces:
                description: The controller's --namespaces.
                items:
                  type: string
                type: array
              observedGeneration:
                description: The generation that the conditions are about.
                format: int64
                type: integer
              previous:
                description: The spec that served before it, for a rollback.
                properties:
                  generation:
                    description: >-
                      The generation that had this spec. 0 if it came from an earlier resource of the
                      same name.
                    format: int64
                    type: integer
                  id:
                    description: The version's ID, once all of it has been let in. Older statuses have none.
                    type: string
                  spec:
                    description: The spec, with any tag resolved.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  tag:
                    description: The module as it was written, if that was a tag.
                    type: string
                type: object
              protectedNamespaces:
                description: The controller's --protected-namespaces, if it may write objects.
                items:
                  type: string
                type: array
              removals:
                description: The hold that heldRemovals counts.
                properties:
                  holdId:
                    description: The value for spec.releaseHold.
                    type: string
                  maxRemovals:
                    description: The limit under which it was held.
                    format: int64
                    type: integer
                type: object
              resources:
                additionalProperties:
                  type: integer
                description: >-
                  How many objects sakeeper had made of each RESOURCE or RESOURCE/NAME, when it
                  could last see them.
                type: object
              revokeBindings:
                description: The controller's --revoke-bindings.
                type: boolean
              revokeResources:
                description: The controller's --revoke-resource.
                items:
                  type: string
                type: array
              revokeSecrets:
                description: The controller's --revoke-secret.
                items:
                  type: string
                type: array
              secrets:
                additionalProperties:
                  type: integer
                description: How many copies of each name sakeeper had made, when it could last see them.
                type: object
            type: object
        required:
        - spec
        title: ServiceAccountPolicy
        type: object
    served: true
    storage: true
    subresources:
      status: {}
