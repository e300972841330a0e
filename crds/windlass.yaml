---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: controllerinstallations.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: ControllerInstallation
    plural: controllerinstallations
    shortNames:
    - cinst
    singular: controllerinstallation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .spec.pinRevision
      name: Pinned
      type: string
    - jsonPath: .spec.cluster
      name: Cluster
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: An operator that Windlass installs, upgrades, repairs and removes.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: The operator to install and how to look after it.
            properties:
              adopt:
                description: Take over objects that exist and have no owner.
                type: boolean
              approval:
                description: "Automatic (the default), or Manual: a revision waits until `approvedRevision` names it."
                enum:
                - Automatic
                - Manual
                type: string
              approvedRevision:
                description: The revision that may be installed under Manual approval. Its first ten digits are enough.
                pattern: ^([0-9a-f]{10,32})?$
                type: string
              checks:
                description: What a new revision must pass before it is Ready, and before anything is pruned or migrated.
                items:
                  description: Exactly one of `helmTests`, `job` and `prometheus` is set.
                  properties:
                    helmTests:
                      description: Run the chart's tests, as `helm test` does.
                      type: boolean
                    job:
                      description: The spec of a Job that must complete. Unless it says otherwise, a pod that fails is not tried again.
                      properties:
                        template:
                          description: The pod that it runs.
                          properties:
                            spec:
                              description: The pod's spec.
                              properties:
                                containers:
                                  description: The pod's containers.
                                  items:
                                    description: A container.
                                    properties:
                                      image:
                                        description: Its image.
                                        minLength: 1
                                        type: string
                                      name:
                                        description: Its name.
                                        minLength: 1
                                        type: string
                                    required:
                                    - image
                                    - name
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  minItems: 1
                                  type: array
                                restartPolicy:
                                  description: Never (the default) or OnFailure.
                                  enum:
                                  - Never
                                  - OnFailure
                                  type: string
                              required:
                              - containers
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - spec
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      required:
                      - template
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: What messages and plans call it.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    prometheus:
                      description: A query that must return a sample.
                      nullable: true
                      properties:
                        for:
                          description: How long it must go on returning one, such as `5m`. By default, once is enough.
                          maxLength: 32
                          nullable: true
                          pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                          type: string
                        query:
                          description: The query, in PromQL.
                          maxLength: 4096
                          pattern: \S
                          type: string
                        secret:
                          description: A Secret in Windlass's namespace, with credentials or certificates for `url`.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        service:
                          description: Prometheus's Service in the installation's cluster. It is reached through the API server.
                          nullable: true
                          properties:
                            name:
                              description: The Service's name.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            namespace:
                              description: The Service's namespace.
                              maxLength: 63
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              type: string
                            port:
                              description: The number or the name of its port.
                              maxLength: 63
                              maximum: 65535.0
                              minimum: 1.0
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                              x-kubernetes-int-or-string: true
                          required:
                          - name
                          - namespace
                          - port
                          type: object
                        url:
                          description: Prometheus's address, up to `/api/v1`, as Windlass itself reaches it.
                          maxLength: 2048
                          nullable: true
                          pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?$
                          type: string
                      required:
                      - query
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of service and url
                        rule: has(self.service) != has(self.url)
                      - message: secret goes with url
                        rule: "!has(self.secret) || has(self.url)"
                  required:
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: "set exactly one of helmTests: true, job and prometheus"
                    rule: "(has(self.helmTests) && self.helmTests ? 1 : 0) + (has(self.job) ? 1 : 0) + (has(self.prometheus) ? 1 : 0) == 1"
                maxItems: 32
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: check names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
                - message: at most one check may have helmTests
                  rule: size(self.filter(c, has(c.helmTests) && c.helmTests)) <= 1
              claims:
                description: API groups whose CRDs the operator installs itself. Windlass protects these and their objects, and never writes or deletes them.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                  type: string
                maxItems: 64
                type: array
                x-kubernetes-validations:
                - message: a group of Kubernetes or of Windlass has no operator's CRDs
                  rule: self.all(g, g != 'windlass.dev' && !g.matches('^(admissionregistration|apiextensions|apiregistration|authentication|(rbac[.])?authorization|certificates|coordination|discovery|events|(flowcontrol|internal)[.]apiserver|networking|node|resource|scheduling|storage)[.]k8s[.]io$'))
              cluster:
                description: The MemberCluster to install into; by default, the cluster that Windlass runs in. Immutable.
                maxLength: 63
                nullable: true
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              controllers:
                description: Controllers to run, each as a Deployment under the set's account.
                items:
                  properties:
                    args:
                      description: Arguments to the entrypoint.
                      items:
                        type: string
                      type: array
                    command:
                      description: Replaces the image's entrypoint.
                      items:
                        type: string
                      type: array
                    env:
                      description: Environment variables, beside NAMESPACE, POD_NAME and RUST_LOG, which they may replace.
                      items:
                        description: EnvVar represents an environment variable present in a Container.
                        properties:
                          name:
                            description: Name of the environment variable. Must be a C_IDENTIFIER.
                            type: string
                          value:
                            description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                            type: string
                          valueFrom:
                            description: Source for the environment variable's value. Cannot be used if value is not empty.
                            properties:
                              configMapKeyRef:
                                description: Selects a key of a ConfigMap.
                                properties:
                                  key:
                                    description: The key to select.
                                    type: string
                                  name:
                                    description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                    type: string
                                  optional:
                                    description: Specify whether the ConfigMap or its key must be defined
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                              fieldRef:
                                description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                                properties:
                                  apiVersion:
                                    description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                    type: string
                                  fieldPath:
                                    description: Path of the field to select in the specified API version.
                                    type: string
                                required:
                                - fieldPath
                                type: object
                              resourceFieldRef:
                                description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                                properties:
                                  containerName:
                                    description: "Container name: required for volumes, optional for env vars"
                                    type: string
                                  divisor:
                                    description: Specifies the output format of the exposed resources, defaults to "1"
                                    nullable: true
                                    x-kubernetes-int-or-string: true
                                  resource:
                                    description: "Required: resource to select"
                                    type: string
                                required:
                                - resource
                                type: object
                              secretKeyRef:
                                description: Selects a key of a secret in the pod's namespace
                                properties:
                                  key:
                                    description: The key of the secret to select from.  Must be a valid secret key.
                                    type: string
                                  name:
                                    description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                    type: string
                                  optional:
                                    description: Specify whether the Secret or its key must be defined
                                    type: boolean
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - name
                        type: object
                      type: array
                    image:
                      description: The container image. It runs with no capabilities, as user 65532 or the one that OpenShift assigns.
                      minLength: 1
                      type: string
                    imagePullPolicy:
                      description: When the image is pulled.
                      enum:
                      - Always
                      - IfNotPresent
                      - Never
                      nullable: true
                      type: string
                    logLevel:
                      description: The value of RUST_LOG.
                      nullable: true
                      type: string
                    name:
                      description: The Deployment's name.
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    replicas:
                      description: The number of pods; one by default.
                      format: int32
                      maximum: 2147483647.0
                      minimum: 0.0
                      nullable: true
                      type: integer
                    resources:
                      description: The container's requests and limits.
                      properties:
                        limits:
                          description: "The most that the container may use, such as `memory: 128Mi`."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        requests:
                          description: "What the container is sure to get, such as `cpu: 10m`."
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - image
                  - name
                  type: object
                maxItems: 64
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: controller names must be unique
                  rule: self.all(a, self.exists_one(b, a.name == b.name))
              crds:
                description: Whole CustomResourceDefinitions. The controllers get every right on their resources.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                maxItems: 5000
                type: array
                x-kubernetes-list-type: atomic
              deletionPolicy:
                description: What an uninstall removes. IfUnused (the default) waits while custom resources remain, Cascade deletes them, KeepCRDs leaves them and their CRDs, and Orphan leaves everything.
                enum:
                - IfUnused
                - Cascade
                - KeepCRDs
                - Orphan
                type: string
              disposableCRDs:
                description: Names of CRDs whose objects only the operator makes. They never hold up an uninstall or a prune, and are deleted with their CRD.
                items:
                  type: string
                type: array
              exclude:
                description: Objects that the release declares and this installation leaves out. In a name, `*` stands for any text.
                items:
                  properties:
                    group:
                      description: Only objects of this API group.
                      nullable: true
                      type: string
                    kind:
                      description: The objects' kind.
                      minLength: 1
                      type: string
                    name:
                      description: Only objects with this name.
                      nullable: true
                      type: string
                    namespace:
                      description: Only objects in this namespace.
                      nullable: true
                      type: string
                  required:
                  - kind
                  type: object
                maxItems: 256
                type: array
              forceRevision:
                description: Accepts, once, the findings that were reported for this revision. This can lose data. Its first ten digits are enough.
                pattern: ^([0-9a-f]{10,32})?$
                type: string
              freezes:
                description: Times in which no upgrade starts, whatever the windows say.
                items:
                  properties:
                    from:
                      description: When it begins, such as `2027-11-24T00:00:00Z`.
                      format: date-time
                      type: string
                    until:
                      description: When it ends.
                      format: date-time
                      type: string
                  required:
                  - from
                  - until
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .until
                    message: must be later than from
                    rule: self.from < self.until
                maxItems: 32
                type: array
              health:
                description: What makes objects ready. Without a rule, the release's own custom resource is ready once it exists, and a user's by its Ready condition.
                items:
                  description: Exactly one of `condition`, `field` and `skip` is set.
                  properties:
                    condition:
                      description: The type of a condition in `status.conditions` that must be True.
                      maxLength: 316
                      minLength: 1
                      nullable: true
                      type: string
                    equals:
                      description: The value that the field must have, or the status that the condition must have.
                      x-kubernetes-preserve-unknown-fields: true
                    field:
                      description: A JSON pointer to a field, such as `/status/phase`. Without `equals` it must not be missing, empty or false.
                      maxLength: 512
                      nullable: true
                      pattern: ^/.
                      type: string
                    skip:
                      description: Take the objects as ready once they exist, whatever their kind and the other rules. A CRD must always be established.
                      type: boolean
                    target:
                      description: The objects that it is for.
                      properties:
                        group:
                          description: Only objects of this API group.
                          nullable: true
                          type: string
                        kind:
                          description: The objects' kind.
                          minLength: 1
                          type: string
                        name:
                          description: Only objects with this name.
                          nullable: true
                          type: string
                        namespace:
                          description: Only objects in this namespace.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - target
                  type: object
                  x-kubernetes-validations:
                  - message: set exactly one of condition, field and skip
                    rule: "(has(self.condition) ? 1 : 0) + (has(self.field) ? 1 : 0) + (has(self.skip) && self.skip ? 1 : 0) == 1"
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
              hooks:
                description: "Helm hooks in release files: Flatten (the default) installs those for an install or upgrade as ordinary objects, and Run runs all as Helm does. A chart's hooks always run."
                enum:
                - Flatten
                - Run
                type: string
              ignore:
                description: Fields that are set at creation and then left to others.
                items:
                  properties:
                    paths:
                      description: JSON pointers to the fields, such as `/spec/replicas`.
                      items:
                        pattern: ^/.
                        type: string
                      minItems: 1
                      type: array
                    target:
                      description: The objects that have such fields.
                      properties:
                        group:
                          description: Only objects of this API group.
                          nullable: true
                          type: string
                        kind:
                          description: The objects' kind.
                          minLength: 1
                          type: string
                        name:
                          description: Only objects with this name.
                          nullable: true
                          type: string
                        namespace:
                          description: Only objects in this namespace.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - paths
                  - target
                  type: object
                type: array
              imagePullSecrets:
                description: Pull secrets for the controllers. One that the namespace lacks is copied from Windlass's namespace.
                items:
                  properties:
                    name:
                      description: The object's name.
                      maxLength: 253
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                  required:
                  - name
                  type: object
                type: array
              images:
                description: Where images are pulled from instead. The longest prefix that matches counts.
                items:
                  properties:
                    from:
                      description: A registry, or a path in one, such as `quay.io/jetstack`. `nginx` is `docker.io/library/nginx`.
                      maxLength: 255
                      minLength: 1
                      type: string
                    to:
                      description: What takes the place of that prefix.
                      maxLength: 255
                      minLength: 1
                      type: string
                  required:
                  - from
                  - to
                  type: object
                maxItems: 256
                type: array
              namespace:
                description: The operator's namespace. It is created if missing, and given to objects that name none. Immutable.
                maxLength: 63
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: namespace is immutable
                  rule: self == oldSelf
              onFailure:
                description: "What follows when an upgrade times out, or a hook or a check fails: Stay (the default) or Rollback."
                enum:
                - Stay
                - Rollback
                type: string
              patches:
                description: Changes to rendered objects, in order. A target that matches nothing is an error, unless it is optional.
                items:
                  description: Exactly one of `patch` and `merge` is set.
                  oneOf:
                  - required:
                    - patch
                  - required:
                    - merge
                  properties:
                    merge:
                      description: Part of an object, which is merged into the target. Containers, variables, volumes and ports merge by their keys.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    optional:
                      description: The target may match nothing.
                      type: boolean
                    patch:
                      description: JSON Patch operations (RFC 6902).
                      items:
                        properties:
                          from:
                            description: The field to move or copy.
                            pattern: ^/
                            type: string
                          op:
                            description: The operation.
                            enum:
                            - add
                            - remove
                            - replace
                            - move
                            - copy
                            - test
                            type: string
                          path:
                            description: A JSON pointer to the field.
                            pattern: ^/
                            type: string
                          value:
                            description: The value to add, replace with or test for.
                            x-kubernetes-preserve-unknown-fields: true
                        required:
                        - op
                        - path
                        type: object
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    target:
                      description: The objects to change.
                      properties:
                        group:
                          description: Only objects of this API group.
                          nullable: true
                          type: string
                        kind:
                          description: The objects' kind.
                          minLength: 1
                          type: string
                        labelSelector:
                          description: Only objects with these labels, as for `kubectl -l`.
                          maxLength: 1024
                          nullable: true
                          type: string
                        name:
                          description: Only objects with this name.
                          nullable: true
                          type: string
                        namespace:
                          description: Only objects in this namespace.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                  required:
                  - target
                  type: object
                type: array
              pinRevision:
                description: A stored revision to run instead of what the spec renders. Its first ten digits are enough.
                pattern: ^([0-9a-f]{10,32})?$
                type: string
              pods:
                description: What is added to every pod template, hooks included. The release's own entries stay.
                nullable: true
                properties:
                  affinity:
                    description: A pod's affinity. It must hold together with the release's own.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  annotations:
                    additionalProperties:
                      type: string
                    description: More annotations for the pods.
                    type: object
                  env:
                    description: More environment variables for every container.
                    items:
                      description: EnvVar represents an environment variable present in a Container.
                      properties:
                        name:
                          description: Name of the environment variable. Must be a C_IDENTIFIER.
                          type: string
                        value:
                          description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                          type: string
                        valueFrom:
                          description: Source for the environment variable's value. Cannot be used if value is not empty.
                          properties:
                            configMapKeyRef:
                              description: Selects a key of a ConfigMap.
                              properties:
                                key:
                                  description: The key to select.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the ConfigMap or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                            fieldRef:
                              description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                              properties:
                                apiVersion:
                                  description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                  type: string
                                fieldPath:
                                  description: Path of the field to select in the specified API version.
                                  type: string
                              required:
                              - fieldPath
                              type: object
                            resourceFieldRef:
                              description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                              properties:
                                containerName:
                                  description: "Container name: required for volumes, optional for env vars"
                                  type: string
                                divisor:
                                  description: Specifies the output format of the exposed resources, defaults to "1"
                                  nullable: true
                                  x-kubernetes-int-or-string: true
                                resource:
                                  description: "Required: resource to select"
                                  type: string
                              required:
                              - resource
                              type: object
                            secretKeyRef:
                              description: Selects a key of a secret in the pod's namespace
                              properties:
                                key:
                                  description: The key of the secret to select from.  Must be a valid secret key.
                                  type: string
                                name:
                                  description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                  type: string
                                optional:
                                  description: Specify whether the Secret or its key must be defined
                                  type: boolean
                              required:
                              - key
                              - name
                              type: object
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                  imagePullSecrets:
                    description: Pull secrets. One that a pod's namespace lacks is copied from Windlass's namespace.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 16
                    type: array
                  labels:
                    additionalProperties:
                      type: string
                    description: More labels for the pods.
                    type: object
                  nodeSelector:
                    additionalProperties:
                      type: string
                    description: More labels that a node must have.
                    type: object
                  priorityClassName:
                    description: The priority class of pods that have none.
                    nullable: true
                    type: string
                  resources:
                    description: Requests and limits for every container that lacks them.
                    properties:
                      limits:
                        description: "The most that the container may use, such as `memory: 128Mi`."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      requests:
                        description: "What the container is sure to get, such as `cpu: 10m`."
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                  tolerations:
                    description: More tolerations.
                    items:
                      description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                      properties:
                        effect:
                          description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                          type: string
                        key:
                          description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                          type: string
                        operator:
                          description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                          type: string
                        tolerationSeconds:
                          description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                          format: int64
                          type: integer
                        value:
                          description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                          type: string
                      type: object
                    type: array
                type: object
              rbac:
                description: The rights of the controllers.
                nullable: true
                properties:
                  base:
                    description: Minimal (the default) reads CRDs and records events. Workloads also manages namespaces, Secrets, ConfigMaps, Deployments and DaemonSets, and creates CRDs.
                    enum:
                    - Minimal
                    - Workloads
                    type: string
                  rules:
                    description: More rights.
                    items:
                      description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                      properties:
                        apiGroups:
                          description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                          items:
                            type: string
                          type: array
                        nonResourceURLs:
                          description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                          items:
                            type: string
                          type: array
                        resourceNames:
                          description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                          items:
                            type: string
                          type: array
                        resources:
                          description: Resources is a list of resources this rule applies to. '*' represents all resources.
                          items:
                            type: string
                          type: array
                        verbs:
                          description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                          items:
                            type: string
                          type: array
                      required:
                      - verbs
                      type: object
                    type: array
                  set:
                    description: The shared ClusterRole and ServiceAccount to join; `windlass-common` by default. Members of a set hold each other's rights.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                type: object
                x-kubernetes-validations:
                - message: base Workloads needs an explicit set, because members of a set hold each other's rights
                  rule: "!has(self.base) || self.base != 'Workloads' || has(self.set)"
              regenerate:
                additionalProperties:
                  type: string
                description: By the name of a Secret, a text. Each new text lets that Secret take new values for those that the chart makes up.
                maxProperties: 256
                type: object
              release:
                description: Set by a fleet on its installations. Their sources are then read from the fleet's copies.
                nullable: true
                properties:
                  copies:
                    description: The fleet's copies of the sources and of the values.
                    items:
                      properties:
                        content:
                          description: A digest of the content, which names the Secrets that hold it.
                          pattern: ^([0-9a-f]{10,32})?$
                          type: string
                        key:
                          description: A digest of the place that it was read from.
                          type: string
                        version:
                          description: It changes with the content. For a ConfigMap or a Secret, it is the resourceVersion.
                          format: int64
                          nullable: true
                          type: integer
                      required:
                      - content
                      - key
                      type: object
                    type: array
                  dependencies:
                    additionalProperties:
                      type: string
                    description: The same for the packages that it depends on, by name.
                    type: object
                  fleet:
                    description: The fleet.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  highest:
                    description: The highest version of the package that may be installed.
                    nullable: true
                    type: string
                  id:
                    description: Its release.
                    type: string
                required:
                - fleet
                - id
                type: object
              requires:
                description: What must be there first.
                items:
                  description: Exactly one of `installation` and `crd` is set.
                  properties:
                    crd:
                      description: A CRD that must be established.
                      maxLength: 253
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    installation:
                      description: An installation or fleet on the same cluster that must be Ready.
                      maxLength: 63
                      nullable: true
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    version:
                      description: For an installation, a version range such as `>=1.14 <2`, `^1.4`, `1.x` or `>1 !=1.2.3`. For a CRD, a version that it must serve.
                      nullable: true
                      type: string
                  type: object
                  x-kubernetes-validations:
                  - message: name either an installation or a crd
                    rule: has(self.installation) != has(self.crd)
                maxItems: 256
                type: array
              rerender:
                description: Any new text makes a new revision from the same inputs, and so renders a chart and runs the hooks again.
                maxLength: 256
                type: string
              resources:
                description: Users' resources that were Ready before an upgrade must be so after it. This says how many may not, and when.
                nullable: true
                properties:
                  settle:
                    description: How long after the workloads have rolled out they are looked at. The default is `30s`.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  tolerate:
                    description: How many may turn unready, as a percentage or a number. The default is `10%`, and `100%` turns the check off.
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[1-9]?[0-9])%$
                    x-kubernetes-int-or-string: true
                type: object
              serviceAccount:
                description: The account that Windlass acts as for this installation.
                nullable: true
                properties:
                  name:
                    description: The ServiceAccount's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: The ServiceAccount's namespace.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                - namespace
                type: object
              snapshots:
                description: Whether a snapshot of the data is taken before a CRD changes and before an uninstall deletes data. True by default.
                nullable: true
                type: boolean
              sources:
                description: Release files, whose objects are installed as they are.
                items:
                  description: Release files. Exactly one key is set.
                  maxProperties: 1
                  minProperties: 1
                  properties:
                    configMap:
                      description: A ConfigMap in Windlass's namespace. Its keys are read in order, as text or, for a binaryData key ending in `.gz`, as gzip.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    helm:
                      description: A Helm chart.
                      nullable: true
                      properties:
                        chart:
                          description: The chart's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        integers:
                          description: The paths of values that the chart gets as integers, as from `helm --set`. Any other number is a float, as from a file.
                          items:
                            maxLength: 1024
                            minLength: 1
                            type: string
                          maxItems: 256
                          type: array
                        interval:
                          description: How often the repository is asked for new versions. The default is `10m` for a range, and never for one version.
                          maxLength: 32
                          nullable: true
                          pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                          type: string
                        plainHTTP:
                          description: Talk to the repository without TLS.
                          type: boolean
                        releaseName:
                          description: The name that the chart's templates see; by default, the installation's or the fleet's.
                          maxLength: 53
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        repository:
                          description: The repository, as https://HOST/PATH, or the place in a registry that holds the chart, as oci://HOST/PATH.
                          maxLength: 2048
                          pattern: ^(https?|oci)://
                          type: string
                        secret:
                          description: A Secret in Windlass's namespace, with credentials or certificates for the repository.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        skipHooks:
                          description: The names of hooks that do not run.
                          items:
                            type: string
                          maxItems: 256
                          type: array
                        skipSchemaValidation:
                          description: Ignore the chart's values.schema.json, as for one that Helm rejects or that refers to other files.
                          type: boolean
                        steps:
                          description: "Minor or Major: an upgrade goes through the highest version of each minor or major on its way, one revision each."
                          enum:
                          - Minor
                          - Major
                          type: string
                        through:
                          description: Versions that an upgrade goes through if they are on its way. With `steps`, each takes the place of the highest.
                          items:
                            maxLength: 128
                            pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
                            type: string
                          maxItems: 64
                          type: array
                        values:
                          description: Values that override those of `valuesFrom` and of the chart.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        valuesFrom:
                          description: Values from ConfigMaps and Secrets in Windlass's namespace, merged in order. They are watched.
                          items:
                            description: Exactly one of `configMap` and `secret` is set.
                            oneOf:
                            - required:
                              - configMap
                            - required:
                              - secret
                            properties:
                              configMap:
                                description: A key of a ConfigMap.
                                nullable: true
                                properties:
                                  key:
                                    description: The key in it; `values.yaml` by default.
                                    maxLength: 253
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  name:
                                    description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                    maxLength: 253
                                    pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                    type: string
                                required:
                                - name
                                type: object
                              path:
                                description: The value to set to the key's text, such as `auth.password`. Without it, the key holds a values file.
                                maxLength: 1024
                                minLength: 1
                                nullable: true
                                type: string
                              secret:
                                description: A key of a Secret. Its values appear in no status, Event, log or plan.
                                nullable: true
                                properties:
                                  key:
                                    description: The key in it; `values.yaml` by default.
                                    maxLength: 253
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  name:
                                    description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                    maxLength: 253
                                    pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                    type: string
                                required:
                                - name
                                type: object
                            type: object
                          maxItems: 64
                          type: array
                          x-kubernetes-list-type: atomic
                        verify:
                          description: Accept it only if it has a provenance file by a PGP key or, in a registry, a cosign signature.
                          nullable: true
                          properties:
                            key:
                              description: One or more public keys, of which one must have signed the content.
                              maxProperties: 1
                              minProperties: 1
                              properties:
                                configMap:
                                  description: A key of a ConfigMap in Windlass's namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secret:
                                  description: A key of a Secret there.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - key
                          type: object
                        version:
                          description: The chart's version, or a range such as `^1.4` of which the highest is taken. It is the default for `spec.version`.
                          maxLength: 128
                          minLength: 1
                          type: string
                      required:
                      - chart
                      - repository
                      - version
                      type: object
                      x-kubernetes-validations:
                      - message: "an http:// repository needs plainHTTP: true"
                        rule: "!self.repository.startsWith('http://') || has(self.plainHTTP) && self.plainHTTP"
                    inline:
                      description: Whole objects.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      maxItems: 5000
                      type: array
                      x-kubernetes-list-type: atomic
                    oci:
                      description: A Flux or ORAS artifact, or an OLM bundle image.
                      nullable: true
                      properties:
                        path:
                          description: A folder or file of the artifact, under its one top folder if it has one. A folder with a kustomization is built.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        plainHTTP:
                          description: Talk to this registry without TLS.
                          type: boolean
                        reference:
                          description: The artifact, by tag or digest. An installation resolves a tag once, when this entry changes.
                          maxLength: 1024
                          minLength: 1
                          type: string
                        secret:
                          description: A Secret in Windlass's namespace, with credentials or certificates for the registry.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        verify:
                          description: Accept it only if it has a cosign signature.
                          nullable: true
                          properties:
                            key:
                              description: One or more public keys, of which one must have signed the content.
                              maxProperties: 1
                              minProperties: 1
                              properties:
                                configMap:
                                  description: A key of a ConfigMap in Windlass's namespace.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                                secret:
                                  description: A key of a Secret there.
                                  nullable: true
                                  properties:
                                    key:
                                      description: The key in it.
                                      maxLength: 253
                                      minLength: 1
                                      type: string
                                    name:
                                      description: The object's name.
                                      maxLength: 253
                                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                      type: string
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - key
                          type: object
                      required:
                      - reference
                      type: object
                    package:
                      description: A package from a Catalog, kept current along its channel.
                      nullable: true
                      properties:
                        catalog:
                          description: The Catalog to take it from; by default, the one with the highest priority that has it.
                          nullable: true
                          type: string
                        channel:
                          description: The channel to follow; by default, the package's default channel.
                          nullable: true
                          type: string
                        name:
                          description: The package's name.
                          maxLength: 253
                          minLength: 1
                          type: string
                        version:
                          description: A version range to stay inside, such as `>=1.2 <2`.
                          nullable: true
                          type: string
                      required:
                      - name
                      type: object
                    secret:
                      description: A Secret in Windlass's namespace, whose keys are read in the same way. It is for release files that hold Secrets.
                      nullable: true
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    url:
                      description: A release file or a tar archive of them, fetched once.
                      nullable: true
                      properties:
                        address:
                          description: An https:// address, or an http:// one together with `sha256`.
                          maxLength: 2048
                          pattern: ^https?://
                          type: string
                        path:
                          description: A folder or file of the archive, under its one top folder if it has one. A folder with a kustomization is built.
                          maxLength: 1024
                          minLength: 1
                          nullable: true
                          type: string
                        secret:
                          description: A Secret in Windlass's namespace, with credentials or certificates for the server.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        sha256:
                          description: The SHA-256 of the file, in hexadecimal.
                          nullable: true
                          pattern: ^[0-9a-fA-F]{64}$
                          type: string
                      required:
                      - address
                      type: object
                      x-kubernetes-validations:
                      - message: an http:// address needs a sha256
                        rule: self.address.startsWith('https://') || has(self.sha256)
                  type: object
                maxItems: 1024
                type: array
                x-kubernetes-list-type: atomic
              suspend:
                description: Neither upgrade nor repair. Deleting a suspended installation still uninstalls it.
                type: boolean
              timeout:
                description: How long a revision may take before the phase is Failed, such as `90s` or `1h30m`. The default is `10m`.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              version:
                description: The operator's version, shown in status and matched by other installations' `requires`.
                maxLength: 128
                nullable: true
                type: string
              watchNamespaces:
                description: The namespaces that a bundle's operator watches. By default it watches all if it can, and otherwise its own.
                items:
                  maxLength: 63
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                  type: string
                maxItems: 256
                type: array
              windows:
                description: If there are any, an upgrade starts only inside one of these.
                items:
                  properties:
                    duration:
                      description: How long it stays open, such as `4h`.
                      maxLength: 32
                      pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                      type: string
                    schedule:
                      description: When it opens, in the five fields of cron, such as `0 2 * * SAT`.
                      maxLength: 128
                      minLength: 1
                      type: string
                    timeZone:
                      description: The schedule's time zone, such as `Europe/Berlin`; UTC by default.
                      maxLength: 64
                      nullable: true
                      type: string
                  required:
                  - duration
                  - schedule
                  type: object
                maxItems: 32
                type: array
            required:
            - namespace
            type: object
            x-kubernetes-validations:
            - message: cluster is immutable
              rule: has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)
            - message: at most one source may be a package
              rule: "!has(self.sources) || size(self.sources.filter(s, has(s.__package__))) <= 1"
            - message: at most one source may be a chart
              rule: "!has(self.sources) || size(self.sources.filter(s, has(s.helm))) <= 1"
            - fieldPath: .checks
              message: "helmTests needs a chart, or hooks: Run"
              rule: "!has(self.checks) || !self.checks.exists(c, has(c.helmTests) && c.helmTests) || has(self.hooks) && self.hooks == 'Run' || has(self.sources) && self.sources.exists(s, has(s.helm))"
            - fieldPath: .checks
              message: "with a serviceAccount, a query needs prometheus.service: a url would be asked as Windlass"
              rule: "!has(self.checks) || !has(self.serviceAccount) || !self.checks.exists(c, has(c.prometheus) && has(c.prometheus.url))"
          status:
            default:
              observedGeneration: -1
            description: What Windlass last observed.
            nullable: true
            properties:
              advice:
                description: The two parts of the Ready message, while it ends with a next step.
                nullable: true
                properties:
                  cause:
                    description: What is the matter.
                    type: string
                  nextStep:
                    description: What to do about it.
                    type: string
                required:
                - cause
                - nextStep
                type: object
              attemptedVersion:
                description: The version that is waiting, refused, under way or rolled back, if it is known.
                nullable: true
                type: string
              available:
                description: The newest version of the chart, if the spec does not take it.
                nullable: true
                type: string
              conditions:
                description: Ready, Reconciling and Stalled, and Degraded, DataLost and Unguarded while they are true.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              history:
                description: The last five revisions, newest first.
                items:
                  properties:
                    appliedBefore:
                      description: Its latest rollout has not applied it in full, but an earlier one has.
                      type: boolean
                    changedBy:
                      description: The field manager whose change brought it about, if that is known.
                      nullable: true
                      type: string
                    follows:
                      description: The revision that it took the place of.
                      nullable: true
                      type: string
                    forcedBy:
                      description: The field manager whose `forceRevision` accepted harm to data.
                      nullable: true
                      type: string
                    outcome:
                      description: Started, Applied or RolledBack.
                      type: string
                    revision:
                      description: The revision.
                      type: string
                    startedAt:
                      description: When its first write was made.
                      format: date-time
                      type: string
                    version:
                      description: The operator's version in it.
                      nullable: true
                      type: string
                    via:
                      description: "What the change came through, unless it was an edit of the spec: a ConfigMap, a Secret, a fleet, a new version, a rollback or a failure."
                      nullable: true
                      type: string
                  required:
                  - outcome
                  - revision
                  - startedAt
                  type: object
                type: array
              objects:
                description: How many objects the running revision has, and how many are ready.
                nullable: true
                properties:
                  ready:
                    description: The ones that are in place and healthy.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              observedRetry:
                description: The value of the annotation windlass.dev/retry that this status describes.
                nullable: true
                type: string
              phase:
                description: Pending, AwaitingApproval, Installing, Upgrading, Ready, Degraded, Failed, Suspended or Terminating.
                nullable: true
                type: string
              pin:
                description: Set while `spec.pinRevision` is.
                nullable: true
                properties:
                  content:
                    description: A digest of the spec's content when it was first pinned.
                    nullable: true
                    type: string
                  holdsBackChange:
                    default: false
                    description: The spec's content has changed since, to no effect.
                    type: boolean
                  revision:
                    description: The revision that runs in place of the spec's.
                    type: string
                required:
                - revision
                type: object
              plan:
                description: The revision that is waiting, refused or under way.
                nullable: true
                properties:
                  checks:
                    description: What must hold once the workloads run, beside the Jobs and tests among the steps.
                    items:
                      type: string
                    type: array
                  findings:
                    default: []
                    description: Stored objects that the revision would harm.
                    items:
                      properties:
                        field:
                          description: The path of the field.
                          type: string
                        message:
                          description: What would happen.
                          type: string
                        object:
                          description: The object that would be harmed.
                          type: string
                        severity:
                          description: Error, which refuses the revision, or Warning.
                          type: string
                        version:
                          description: The API version at which it would be harmed.
                          type: string
                      required:
                      - message
                      - object
                      - severity
                      type: object
                    type: array
                  omitted:
                    description: How many steps, rights and findings were left out to bound the size of status. `windlass plan` shows more.
                    format: int64
                    nullable: true
                    type: integer
                  path:
                    description: For a stepped upgrade, this revision's version and those that follow it.
                    items:
                      type: string
                    type: array
                  permissions:
                    default:
                      added: []
                      removed: []
                    description: The rights that accounts gain and lose.
                    properties:
                      added:
                        default: []
                        description: Rights gained.
                        items:
                          type: string
                        type: array
                      removed:
                        default: []
                        description: Rights lost.
                        items:
                          type: string
                        type: array
                    type: object
                  revision:
                    description: The revision that the plan leads to.
                    type: string
                  snapshot:
                    description: The snapshot that is taken before the first step.
                    nullable: true
                    properties:
                      id:
                        description: The ID that it gets, unless another is taken first.
                        nullable: true
                        type: string
                      lacks:
                        description: Which objects it does not hold.
                        nullable: true
                        type: string
                      objects:
                        description: How many objects it holds.
                        format: int64
                        nullable: true
                        type: integer
                      skipped:
                        description: Why none is taken.
                        nullable: true
                        type: string
                    type: object
                  steps:
                    default: []
                    description: What changes. Unchanged objects are not listed.
                    items:
                      properties:
                        action:
                          description: Create, Update, Replace, Adopt, Delete, Keep or Hook.
                          type: string
                        group:
                          default: ""
                          description: The object's API group.
                          type: string
                        kind:
                          description: The object's kind.
                          type: string
                        name:
                          description: The object's name.
                          type: string
                        namespace:
                          description: The object's namespace, if it has one.
                          type: string
                        note:
                          description: Why, where the action alone does not say.
                          nullable: true
                          type: string
                        state:
                          description: Pending or Done.
                          type: string
                      required:
                      - action
                      - kind
                      - name
                      - state
                      type: object
                    type: array
                required:
                - revision
                type: object
              revision:
                description: The revision that was last applied in full.
                nullable: true
                type: string
              snapshot:
                description: The ID of the newest snapshot in the cluster.
                nullable: true
                type: string
              sources:
                description: The digests that the sources resolved to.
                items:
                  properties:
                    digest:
                      description: The digest of its content, or of its OCI manifest.
                      type: string
                    source:
                      description: The source, in short.
                      type: string
                    version:
                      description: A chart's version.
                      nullable: true
                      type: string
                  required:
                  - digest
                  - source
                  type: object
                type: array
              version:
                description: The version of the revision that was last applied in full.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ControllerInstallation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: catalogs.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: Catalog
    plural: catalogs
    singular: catalog
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.packages
      name: Packages
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: An OLM file-based catalog that `package` sources are resolved against.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: Where the catalog is and how much it counts.
            properties:
              bundles:
                description: How bundle images are pulled. By default, as the catalog's own `oci` source is.
                nullable: true
                properties:
                  plainHTTP:
                    default: false
                    description: Talk to the bundles' registries without TLS.
                    type: boolean
                  secret:
                    description: A `kubernetes.io/dockerconfigjson` Secret in Windlass's namespace.
                    maxLength: 253
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  verify:
                    description: Accept a bundle only if it has a cosign signature.
                    nullable: true
                    properties:
                      key:
                        description: One or more public keys, of which one must have signed the content.
                        maxProperties: 1
                        minProperties: 1
                        properties:
                          configMap:
                            description: A key of a ConfigMap in Windlass's namespace.
                            nullable: true
                            properties:
                              key:
                                description: The key in it.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                          secret:
                            description: A key of a Secret there.
                            nullable: true
                            properties:
                              key:
                                description: The key in it.
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: The object's name.
                                maxLength: 253
                                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                type: string
                            required:
                            - key
                            - name
                            type: object
                        type: object
                    required:
                    - key
                    type: object
                type: object
              interval:
                description: How often a URL or registry is asked for changes. The default is `10m`.
                maxLength: 32
                nullable: true
                pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                type: string
              priority:
                default: 0
                description: Among catalogs that have a package, the highest priority wins, then the first name.
                format: int32
                maximum: 2147483647.0
                minimum: -2147483648.0
                type: integer
              source:
                description: The catalog's files. Exactly one key is set.
                maxProperties: 1
                minProperties: 1
                properties:
                  configMap:
                    description: A ConfigMap in Windlass's namespace.
                    nullable: true
                    properties:
                      name:
                        description: The object's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    type: object
                  oci:
                    description: A catalog image or artifact.
                    nullable: true
                    properties:
                      path:
                        description: A folder or file of the artifact, under its one top folder if it has one. A folder with a kustomization is built.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      plainHTTP:
                        description: Talk to this registry without TLS.
                        type: boolean
                      reference:
                        description: The artifact, by tag or digest. An installation resolves a tag once, when this entry changes.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      secret:
                        description: A Secret in Windlass's namespace, with credentials or certificates for the registry.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      verify:
                        description: Accept it only if it has a cosign signature.
                        nullable: true
                        properties:
                          key:
                            description: One or more public keys, of which one must have signed the content.
                            maxProperties: 1
                            minProperties: 1
                            properties:
                              configMap:
                                description: A key of a ConfigMap in Windlass's namespace.
                                nullable: true
                                properties:
                                  key:
                                    description: The key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                              secret:
                                description: A key of a Secret there.
                                nullable: true
                                properties:
                                  key:
                                    description: The key in it.
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: The object's name.
                                    maxLength: 253
                                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                    type: string
                                required:
                                - key
                                - name
                                type: object
                            type: object
                        required:
                        - key
                        type: object
                    required:
                    - reference
                    type: object
                  url:
                    description: A catalog file or a tar archive of them.
                    nullable: true
                    properties:
                      address:
                        description: An https:// address, or an http:// one together with `sha256`.
                        maxLength: 2048
                        pattern: ^https?://
                        type: string
                      path:
                        description: A folder or file of the archive, under its one top folder if it has one. A folder with a kustomization is built.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                      secret:
                        description: A Secret in Windlass's namespace, with credentials or certificates for the server.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      sha256:
                        description: The SHA-256 of the file, in hexadecimal.
                        nullable: true
                        pattern: ^[0-9a-fA-F]{64}$
                        type: string
                    required:
                    - address
                    type: object
                    x-kubernetes-validations:
                    - message: an http:// address needs a sha256
                      rule: self.address.startsWith('https://') || has(self.sha256)
                type: object
            required:
            - source
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Windlass last observed.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              digest:
                description: The digest of the content in use.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              packages:
                description: How many packages it has.
                format: int64
                nullable: true
                type: integer
            type: object
        required:
        - spec
        title: Catalog
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: memberclusters.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: MemberCluster
    plural: memberclusters
    singular: membercluster
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.kubernetesVersion
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.tokenExpiresAt
      name: Token expires
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: Another cluster that Windlass installs operators into.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: How to reach the cluster.
            properties:
              kubeconfigSecret:
                description: A kubeconfig in a Secret. Only its inline server, CA and credentials are used.
                properties:
                  key:
                    description: The key that holds the kubeconfig; `value` by default, as Cluster API writes it.
                    nullable: true
                    type: string
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  namespace:
                    description: Its namespace; Windlass's own by default.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                required:
                - name
                type: object
            required:
            - kubeconfigSecret
            type: object
          status:
            default:
              observedGeneration: -1
            description: What Windlass last observed.
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              kubernetesVersion:
                description: The version that the member's API server last reported.
                nullable: true
                type: string
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              tokenExpiresAt:
                description: When the token in its kubeconfig ends, if it tells.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: MemberCluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleetinstallations.windlass.dev
spec:
  group: windlass.dev
  names:
    categories:
    - windlass
    kind: FleetInstallation
    plural: fleetinstallations
    singular: fleetinstallation
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.counts.ready
      name: Ready
      type: integer
    - jsonPath: .status.counts.total
      name: Clusters
      type: integer
    - jsonPath: .status.version
      name: Version
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: An operator that Windlass keeps on many member clusters, through one ControllerInstallation each.
        properties:
          metadata:
            properties:
              name:
                maxLength: 63
                type: string
            type: object
          spec:
            description: What to install, and where.
            properties:
              approvedRelease:
                description: The release that may enter the waves which need approval. Its first ten digits are enough.
                pattern: ^([0-9a-f]{10,32})?$
                type: string
              approvedWave:
                description: The last wave that it may enter; by default, all.
                maxLength: 63
                type: string
              overrides:
                description: What differs on some clusters. All that match a cluster apply, in order.
                items:
                  description: Exactly one of `cluster` and `selector` is set.
                  oneOf:
                  - required:
                    - cluster
                  - required:
                    - selector
                  properties:
                    cluster:
                      description: A MemberCluster's name.
                      nullable: true
                      type: string
                    patches:
                      description: Changes to rendered objects, after the template's.
                      items:
                        description: Exactly one of `patch` and `merge` is set.
                        oneOf:
                        - required:
                          - patch
                        - required:
                          - merge
                        properties:
                          merge:
                            description: Part of an object, which is merged into the target. Containers, variables, volumes and ports merge by their keys.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          optional:
                            description: The target may match nothing.
                            type: boolean
                          patch:
                            description: JSON Patch operations (RFC 6902).
                            items:
                              properties:
                                from:
                                  description: The field to move or copy.
                                  pattern: ^/
                                  type: string
                                op:
                                  description: The operation.
                                  enum:
                                  - add
                                  - remove
                                  - replace
                                  - move
                                  - copy
                                  - test
                                  type: string
                                path:
                                  description: A JSON pointer to the field.
                                  pattern: ^/
                                  type: string
                                value:
                                  description: The value to add, replace with or test for.
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - op
                              - path
                              type: object
                            minItems: 1
                            type: array
                            x-kubernetes-list-type: atomic
                          target:
                            description: The objects to change.
                            properties:
                              group:
                                description: Only objects of this API group.
                                nullable: true
                                type: string
                              kind:
                                description: The objects' kind.
                                minLength: 1
                                type: string
                              labelSelector:
                                description: Only objects with these labels, as for `kubectl -l`.
                                maxLength: 1024
                                nullable: true
                                type: string
                              name:
                                description: Only objects with this name.
                                nullable: true
                                type: string
                              namespace:
                                description: Only objects in this namespace.
                                nullable: true
                                type: string
                            required:
                            - kind
                            type: object
                        required:
                        - target
                        type: object
                      type: array
                    selector:
                      description: MemberClusters by label.
                      nullable: true
                      properties:
                        matchExpressions:
                          description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                          items:
                            description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                            properties:
                              key:
                                description: key is the label key that the selector applies to.
                                type: string
                              operator:
                                description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                type: string
                              values:
                                description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                        matchLabels:
                          additionalProperties:
                            type: string
                          description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                          type: object
                      type: object
                    values:
                      description: Values that are merged over the chart's values in the template.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    valuesFrom:
                      description: Further entries of the chart's `valuesFrom`, after the template's.
                      items:
                        description: Exactly one of `configMap` and `secret` is set.
                        oneOf:
                        - required:
                          - configMap
                        - required:
                          - secret
                        properties:
                          configMap:
                            description: A key of a ConfigMap.
                            nullable: true
                            properties:
                              key:
                                description: The key in it; `values.yaml` by default.
                                maxLength: 253
                                minLength: 1
                                nullable: true
                                type: string
                              name:
                                description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                maxLength: 253
                                pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                type: string
                            required:
                            - name
                            type: object
                          path:
                            description: The value to set to the key's text, such as `auth.password`. Without it, the key holds a values file.
                            maxLength: 1024
                            minLength: 1
                            nullable: true
                            type: string
                          secret:
                            description: A key of a Secret. Its values appear in no status, Event, log or plan.
                            nullable: true
                            properties:
                              key:
                                description: The key in it; `values.yaml` by default.
                                maxLength: 253
                                minLength: 1
                                nullable: true
                                type: string
                              name:
                                description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                maxLength: 253
                                pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                type: string
                            required:
                            - name
                            type: object
                        type: object
                      maxItems: 64
                      type: array
                      x-kubernetes-list-type: atomic
                    version:
                      description: The version of the chart or the package, or a range.
                      maxLength: 128
                      minLength: 1
                      nullable: true
                      type: string
                    windows:
                      description: Maintenance windows, in place of the template's.
                      items:
                        properties:
                          duration:
                            description: How long it stays open, such as `4h`.
                            maxLength: 32
                            pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                            type: string
                          schedule:
                            description: When it opens, in the five fields of cron, such as `0 2 * * SAT`.
                            maxLength: 128
                            minLength: 1
                            type: string
                          timeZone:
                            description: The schedule's time zone, such as `Europe/Berlin`; UTC by default.
                            maxLength: 64
                            nullable: true
                            type: string
                        required:
                        - duration
                        - schedule
                        type: object
                      maxItems: 32
                      nullable: true
                      type: array
                  type: object
                type: array
              pinRelease:
                description: A stored release that every cluster returns to at once, instead of what the template gives. Its first ten digits are enough.
                pattern: ^([0-9a-f]{10,32})?$
                type: string
              placement:
                description: "The clusters: the union of the named and the selected."
                properties:
                  clusters:
                    description: MemberClusters by name.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                      type: string
                    type: array
                  selector:
                    description: MemberClusters by label. An empty selector matches all of them.
                    nullable: true
                    properties:
                      matchExpressions:
                        description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                        items:
                          description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                          properties:
                            key:
                              description: key is the label key that the selector applies to.
                              type: string
                            operator:
                              description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                              type: string
                            values:
                              description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                              items:
                                type: string
                              type: array
                          required:
                          - key
                          - operator
                          type: object
                        type: array
                      matchLabels:
                        additionalProperties:
                          type: string
                        description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                        type: object
                    type: object
                  unmatched:
                    description: "What becomes of a cluster that stops matching: Keep (the default) leaves its installation, and Uninstall removes that after five minutes, wave by wave."
                    enum:
                    - Keep
                    - Uninstall
                    - null
                    nullable: true
                    type: string
                type: object
              rollout:
                description: How changes spread.
                nullable: true
                properties:
                  maxConcurrent:
                    description: How many clusters upgrade at once; one by default.
                    format: int32
                    maximum: 2147483647.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  maxFailures:
                    description: How many clusters may fail before the rollout halts, as a number or a percentage; none by default, and none in the first of several waves.
                    maximum: 2147483647.0
                    minimum: 0.0
                    nullable: true
                    pattern: ^(100|[1-9]?[0-9])%$
                    x-kubernetes-int-or-string: true
                  waves:
                    description: Groups of clusters that get a release one after the other. A cluster is in the first that matches; the rest go last.
                    items:
                      properties:
                        approval:
                          description: "Automatic (the default), or Manual: a release enters the wave only once `approvedRelease` names it."
                          enum:
                          - Automatic
                          - Manual
                          type: string
                        maxConcurrent:
                          description: How many of its clusters upgrade at once; by default, as many as the rollout says.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 1.0
                          nullable: true
                          type: integer
                        maxFailures:
                          description: How many of its clusters may fail, as a number or a percentage. Without it, they count towards the rollout's limit.
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          pattern: ^(100|[1-9]?[0-9])%$
                          x-kubernetes-int-or-string: true
                        name:
                          description: Its name in status and in `approvedWave`.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        selector:
                          description: Its clusters, by label. An empty selector matches all that are left.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                              items:
                                description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector applies to.
                                    type: string
                                  operator:
                                    description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                                    items:
                                      type: string
                                    type: array
                                required:
                                - key
                                - operator
                                type: object
                              type: array
                            matchLabels:
                              additionalProperties:
                                type: string
                              description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                        soak:
                          description: How long all its clusters must be Ready on a release before the next wave starts, such as `30m`.
                          maxLength: 32
                          nullable: true
                          pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                          type: string
                      required:
                      - name
                      - selector
                      type: object
                    maxItems: 32
                    type: array
                type: object
              suspend:
                description: Suspend each of the fleet's installations, and create, change or delete none.
                type: boolean
              template:
                description: The spec of each cluster's ControllerInstallation.
                properties:
                  adopt:
                    description: Take over objects that exist and have no owner.
                    type: boolean
                  approval:
                    description: "Automatic (the default), or Manual: a revision waits until `approvedRevision` names it."
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  approvedRevision:
                    description: The revision that may be installed under Manual approval. Its first ten digits are enough.
                    pattern: ^([0-9a-f]{10,32})?$
                    type: string
                  checks:
                    description: What a new revision must pass before it is Ready, and before anything is pruned or migrated.
                    items:
                      description: Exactly one of `helmTests`, `job` and `prometheus` is set.
                      properties:
                        helmTests:
                          description: Run the chart's tests, as `helm test` does.
                          type: boolean
                        job:
                          description: The spec of a Job that must complete. Unless it says otherwise, a pod that fails is not tried again.
                          properties:
                            template:
                              description: The pod that it runs.
                              properties:
                                spec:
                                  description: The pod's spec.
                                  properties:
                                    containers:
                                      description: The pod's containers.
                                      items:
                                        description: A container.
                                        properties:
                                          image:
                                            description: Its image.
                                            minLength: 1
                                            type: string
                                          name:
                                            description: Its name.
                                            minLength: 1
                                            type: string
                                        required:
                                        - image
                                        - name
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      minItems: 1
                                      type: array
                                    restartPolicy:
                                      description: Never (the default) or OnFailure.
                                      enum:
                                      - Never
                                      - OnFailure
                                      type: string
                                  required:
                                  - containers
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              required:
                              - spec
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          required:
                          - template
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        name:
                          description: What messages and plans call it.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        prometheus:
                          description: A query that must return a sample.
                          nullable: true
                          properties:
                            for:
                              description: How long it must go on returning one, such as `5m`. By default, once is enough.
                              maxLength: 32
                              nullable: true
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                            query:
                              description: The query, in PromQL.
                              maxLength: 4096
                              pattern: \S
                              type: string
                            secret:
                              description: A Secret in Windlass's namespace, with credentials or certificates for `url`.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            service:
                              description: Prometheus's Service in the installation's cluster. It is reached through the API server.
                              nullable: true
                              properties:
                                name:
                                  description: The Service's name.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                namespace:
                                  description: The Service's namespace.
                                  maxLength: 63
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  type: string
                                port:
                                  description: The number or the name of its port.
                                  maxLength: 63
                                  maximum: 65535.0
                                  minimum: 1.0
                                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                                  x-kubernetes-int-or-string: true
                              required:
                              - name
                              - namespace
                              - port
                              type: object
                            url:
                              description: Prometheus's address, up to `/api/v1`, as Windlass itself reaches it.
                              maxLength: 2048
                              nullable: true
                              pattern: ^https?://[^\s/?#@]+(/[^\s?#]*)?$
                              type: string
                          required:
                          - query
                          type: object
                          x-kubernetes-validations:
                          - message: set exactly one of service and url
                            rule: has(self.service) != has(self.url)
                          - message: secret goes with url
                            rule: "!has(self.secret) || has(self.url)"
                      required:
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: "set exactly one of helmTests: true, job and prometheus"
                        rule: "(has(self.helmTests) && self.helmTests ? 1 : 0) + (has(self.job) ? 1 : 0) + (has(self.prometheus) ? 1 : 0) == 1"
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: check names must be unique
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                    - message: at most one check may have helmTests
                      rule: size(self.filter(c, has(c.helmTests) && c.helmTests)) <= 1
                  claims:
                    description: API groups whose CRDs the operator installs itself. Windlass protects these and their objects, and never writes or deletes them.
                    items:
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)+$
                      type: string
                    maxItems: 64
                    type: array
                    x-kubernetes-validations:
                    - message: a group of Kubernetes or of Windlass has no operator's CRDs
                      rule: self.all(g, g != 'windlass.dev' && !g.matches('^(admissionregistration|apiextensions|apiregistration|authentication|(rbac[.])?authorization|certificates|coordination|discovery|events|(flowcontrol|internal)[.]apiserver|networking|node|resource|scheduling|storage)[.]k8s[.]io$'))
                  cluster:
                    description: The MemberCluster to install into; by default, the cluster that Windlass runs in. Immutable.
                    maxLength: 63
                    nullable: true
                    pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                    type: string
                  controllers:
                    description: Controllers to run, each as a Deployment under the set's account.
                    items:
                      properties:
                        args:
                          description: Arguments to the entrypoint.
                          items:
                            type: string
                          type: array
                        command:
                          description: Replaces the image's entrypoint.
                          items:
                            type: string
                          type: array
                        env:
                          description: Environment variables, beside NAMESPACE, POD_NAME and RUST_LOG, which they may replace.
                          items:
                            description: EnvVar represents an environment variable present in a Container.
                            properties:
                              name:
                                description: Name of the environment variable. Must be a C_IDENTIFIER.
                                type: string
                              value:
                                description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                                type: string
                              valueFrom:
                                description: Source for the environment variable's value. Cannot be used if value is not empty.
                                properties:
                                  configMapKeyRef:
                                    description: Selects a key of a ConfigMap.
                                    properties:
                                      key:
                                        description: The key to select.
                                        type: string
                                      name:
                                        description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                        type: string
                                      optional:
                                        description: Specify whether the ConfigMap or its key must be defined
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                  fieldRef:
                                    description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                                    properties:
                                      apiVersion:
                                        description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                        type: string
                                      fieldPath:
                                        description: Path of the field to select in the specified API version.
                                        type: string
                                    required:
                                    - fieldPath
                                    type: object
                                  resourceFieldRef:
                                    description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                                    properties:
                                      containerName:
                                        description: "Container name: required for volumes, optional for env vars"
                                        type: string
                                      divisor:
                                        description: Specifies the output format of the exposed resources, defaults to "1"
                                        nullable: true
                                        x-kubernetes-int-or-string: true
                                      resource:
                                        description: "Required: resource to select"
                                        type: string
                                    required:
                                    - resource
                                    type: object
                                  secretKeyRef:
                                    description: Selects a key of a secret in the pod's namespace
                                    properties:
                                      key:
                                        description: The key of the secret to select from.  Must be a valid secret key.
                                        type: string
                                      name:
                                        description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                        type: string
                                      optional:
                                        description: Specify whether the Secret or its key must be defined
                                        type: boolean
                                    required:
                                    - key
                                    - name
                                    type: object
                                type: object
                            required:
                            - name
                            type: object
                          type: array
                        image:
                          description: The container image. It runs with no capabilities, as user 65532 or the one that OpenShift assigns.
                          minLength: 1
                          type: string
                        imagePullPolicy:
                          description: When the image is pulled.
                          enum:
                          - Always
                          - IfNotPresent
                          - Never
                          nullable: true
                          type: string
                        logLevel:
                          description: The value of RUST_LOG.
                          nullable: true
                          type: string
                        name:
                          description: The Deployment's name.
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                          type: string
                        replicas:
                          description: The number of pods; one by default.
                          format: int32
                          maximum: 2147483647.0
                          minimum: 0.0
                          nullable: true
                          type: integer
                        resources:
                          description: The container's requests and limits.
                          properties:
                            limits:
                              description: "The most that the container may use, such as `memory: 128Mi`."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            requests:
                              description: "What the container is sure to get, such as `cpu: 10m`."
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                      required:
                      - image
                      - name
                      type: object
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: controller names must be unique
                      rule: self.all(a, self.exists_one(b, a.name == b.name))
                  crds:
                    description: Whole CustomResourceDefinitions. The controllers get every right on their resources.
                    items:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    maxItems: 5000
                    type: array
                    x-kubernetes-list-type: atomic
                  deletionPolicy:
                    description: What an uninstall removes. IfUnused (the default) waits while custom resources remain, Cascade deletes them, KeepCRDs leaves them and their CRDs, and Orphan leaves everything.
                    enum:
                    - IfUnused
                    - Cascade
                    - KeepCRDs
                    - Orphan
                    type: string
                  disposableCRDs:
                    description: Names of CRDs whose objects only the operator makes. They never hold up an uninstall or a prune, and are deleted with their CRD.
                    items:
                      type: string
                    type: array
                  exclude:
                    description: Objects that the release declares and this installation leaves out. In a name, `*` stands for any text.
                    items:
                      properties:
                        group:
                          description: Only objects of this API group.
                          nullable: true
                          type: string
                        kind:
                          description: The objects' kind.
                          minLength: 1
                          type: string
                        name:
                          description: Only objects with this name.
                          nullable: true
                          type: string
                        namespace:
                          description: Only objects in this namespace.
                          nullable: true
                          type: string
                      required:
                      - kind
                      type: object
                    maxItems: 256
                    type: array
                  forceRevision:
                    description: Accepts, once, the findings that were reported for this revision. This can lose data. Its first ten digits are enough.
                    pattern: ^([0-9a-f]{10,32})?$
                    type: string
                  freezes:
                    description: Times in which no upgrade starts, whatever the windows say.
                    items:
                      properties:
                        from:
                          description: When it begins, such as `2027-11-24T00:00:00Z`.
                          format: date-time
                          type: string
                        until:
                          description: When it ends.
                          format: date-time
                          type: string
                      required:
                      - from
                      - until
                      type: object
                      x-kubernetes-validations:
                      - fieldPath: .until
                        message: must be later than from
                        rule: self.from < self.until
                    maxItems: 32
                    type: array
                  health:
                    description: What makes objects ready. Without a rule, the release's own custom resource is ready once it exists, and a user's by its Ready condition.
                    items:
                      description: Exactly one of `condition`, `field` and `skip` is set.
                      properties:
                        condition:
                          description: The type of a condition in `status.conditions` that must be True.
                          maxLength: 316
                          minLength: 1
                          nullable: true
                          type: string
                        equals:
                          description: The value that the field must have, or the status that the condition must have.
                          x-kubernetes-preserve-unknown-fields: true
                        field:
                          description: A JSON pointer to a field, such as `/status/phase`. Without `equals` it must not be missing, empty or false.
                          maxLength: 512
                          nullable: true
                          pattern: ^/.
                          type: string
                        skip:
                          description: Take the objects as ready once they exist, whatever their kind and the other rules. A CRD must always be established.
                          type: boolean
                        target:
                          description: The objects that it is for.
                          properties:
                            group:
                              description: Only objects of this API group.
                              nullable: true
                              type: string
                            kind:
                              description: The objects' kind.
                              minLength: 1
                              type: string
                            name:
                              description: Only objects with this name.
                              nullable: true
                              type: string
                            namespace:
                              description: Only objects in this namespace.
                              nullable: true
                              type: string
                          required:
                          - kind
                          type: object
                      required:
                      - target
                      type: object
                      x-kubernetes-validations:
                      - message: set exactly one of condition, field and skip
                        rule: "(has(self.condition) ? 1 : 0) + (has(self.field) ? 1 : 0) + (has(self.skip) && self.skip ? 1 : 0) == 1"
                    maxItems: 256
                    type: array
                    x-kubernetes-list-type: atomic
                  hooks:
                    description: "Helm hooks in release files: Flatten (the default) installs those for an install or upgrade as ordinary objects, and Run runs all as Helm does. A chart's hooks always run."
                    enum:
                    - Flatten
                    - Run
                    type: string
                  ignore:
                    description: Fields that are set at creation and then left to others.
                    items:
                      properties:
                        paths:
                          description: JSON pointers to the fields, such as `/spec/replicas`.
                          items:
                            pattern: ^/.
                            type: string
                          minItems: 1
                          type: array
                        target:
                          description: The objects that have such fields.
                          properties:
                            group:
                              description: Only objects of this API group.
                              nullable: true
                              type: string
                            kind:
                              description: The objects' kind.
                              minLength: 1
                              type: string
                            name:
                              description: Only objects with this name.
                              nullable: true
                              type: string
                            namespace:
                              description: Only objects in this namespace.
                              nullable: true
                              type: string
                          required:
                          - kind
                          type: object
                      required:
                      - paths
                      - target
                      type: object
                    type: array
                  imagePullSecrets:
                    description: Pull secrets for the controllers. One that the namespace lacks is copied from Windlass's namespace.
                    items:
                      properties:
                        name:
                          description: The object's name.
                          maxLength: 253
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                      required:
                      - name
                      type: object
                    type: array
                  images:
                    description: Where images are pulled from instead. The longest prefix that matches counts.
                    items:
                      properties:
                        from:
                          description: A registry, or a path in one, such as `quay.io/jetstack`. `nginx` is `docker.io/library/nginx`.
                          maxLength: 255
                          minLength: 1
                          type: string
                        to:
                          description: What takes the place of that prefix.
                          maxLength: 255
                          minLength: 1
                          type: string
                      required:
                      - from
                      - to
                      type: object
                    maxItems: 256
                    type: array
                  namespace:
                    description: The operator's namespace. It is created if missing, and given to objects that name none. Immutable.
                    maxLength: 63
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                    type: string
                    x-kubernetes-validations:
                    - message: namespace is immutable
                      rule: self == oldSelf
                  onFailure:
                    description: "What follows when an upgrade times out, or a hook or a check fails: Stay (the default) or Rollback."
                    enum:
                    - Stay
                    - Rollback
                    type: string
                  patches:
                    description: Changes to rendered objects, in order. A target that matches nothing is an error, unless it is optional.
                    items:
                      description: Exactly one of `patch` and `merge` is set.
                      oneOf:
                      - required:
                        - patch
                      - required:
                        - merge
                      properties:
                        merge:
                          description: Part of an object, which is merged into the target. Containers, variables, volumes and ports merge by their keys.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        optional:
                          description: The target may match nothing.
                          type: boolean
                        patch:
                          description: JSON Patch operations (RFC 6902).
                          items:
                            properties:
                              from:
                                description: The field to move or copy.
                                pattern: ^/
                                type: string
                              op:
                                description: The operation.
                                enum:
                                - add
                                - remove
                                - replace
                                - move
                                - copy
                                - test
                                type: string
                              path:
                                description: A JSON pointer to the field.
                                pattern: ^/
                                type: string
                              value:
                                description: The value to add, replace with or test for.
                                x-kubernetes-preserve-unknown-fields: true
                            required:
                            - op
                            - path
                            type: object
                          minItems: 1
                          type: array
                          x-kubernetes-list-type: atomic
                        target:
                          description: The objects to change.
                          properties:
                            group:
                              description: Only objects of this API group.
                              nullable: true
                              type: string
                            kind:
                              description: The objects' kind.
                              minLength: 1
                              type: string
                            labelSelector:
                              description: Only objects with these labels, as for `kubectl -l`.
                              maxLength: 1024
                              nullable: true
                              type: string
                            name:
                              description: Only objects with this name.
                              nullable: true
                              type: string
                            namespace:
                              description: Only objects in this namespace.
                              nullable: true
                              type: string
                          required:
                          - kind
                          type: object
                      required:
                      - target
                      type: object
                    type: array
                  pinRevision:
                    description: A stored revision to run instead of what the spec renders. Its first ten digits are enough.
                    pattern: ^([0-9a-f]{10,32})?$
                    type: string
                  pods:
                    description: What is added to every pod template, hooks included. The release's own entries stay.
                    nullable: true
                    properties:
                      affinity:
                        description: A pod's affinity. It must hold together with the release's own.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      annotations:
                        additionalProperties:
                          type: string
                        description: More annotations for the pods.
                        type: object
                      env:
                        description: More environment variables for every container.
                        items:
                          description: EnvVar represents an environment variable present in a Container.
                          properties:
                            name:
                              description: Name of the environment variable. Must be a C_IDENTIFIER.
                              type: string
                            value:
                              description: "Variable references $(VAR_NAME) are expanded using the previously defined environment variables in the container and any service environment variables. If a variable cannot be resolved, the reference in the input string will be unchanged. Double $$ are reduced to a single $, which allows for escaping the $(VAR_NAME) syntax: i.e. \"$$(VAR_NAME)\" will produce the string literal \"$(VAR_NAME)\". Escaped references will never be expanded, regardless of whether the variable exists or not. Defaults to \"\"."
                              type: string
                            valueFrom:
                              description: Source for the environment variable's value. Cannot be used if value is not empty.
                              properties:
                                configMapKeyRef:
                                  description: Selects a key of a ConfigMap.
                                  properties:
                                    key:
                                      description: The key to select.
                                      type: string
                                    name:
                                      description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                      type: string
                                    optional:
                                      description: Specify whether the ConfigMap or its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                                fieldRef:
                                  description: "Selects a field of the pod: supports metadata.name, metadata.namespace, `metadata.labels['<KEY>']`, `metadata.annotations['<KEY>']`, spec.nodeName, spec.serviceAccountName, status.hostIP, status.podIP, status.podIPs."
                                  properties:
                                    apiVersion:
                                      description: Version of the schema the FieldPath is written in terms of, defaults to "v1".
                                      type: string
                                    fieldPath:
                                      description: Path of the field to select in the specified API version.
                                      type: string
                                  required:
                                  - fieldPath
                                  type: object
                                resourceFieldRef:
                                  description: "Selects a resource of the container: only resources limits and requests (limits.cpu, limits.memory, limits.ephemeral-storage, requests.cpu, requests.memory and requests.ephemeral-storage) are currently supported."
                                  properties:
                                    containerName:
                                      description: "Container name: required for volumes, optional for env vars"
                                      type: string
                                    divisor:
                                      description: Specifies the output format of the exposed resources, defaults to "1"
                                      nullable: true
                                      x-kubernetes-int-or-string: true
                                    resource:
                                      description: "Required: resource to select"
                                      type: string
                                  required:
                                  - resource
                                  type: object
                                secretKeyRef:
                                  description: Selects a key of a secret in the pod's namespace
                                  properties:
                                    key:
                                      description: The key of the secret to select from.  Must be a valid secret key.
                                      type: string
                                    name:
                                      description: "Name of the referent. This field is effectively required, but due to backwards compatibility is allowed to be empty. Instances of this type with an empty value here are almost certainly wrong. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                                      type: string
                                    optional:
                                      description: Specify whether the Secret or its key must be defined
                                      type: boolean
                                  required:
                                  - key
                                  - name
                                  type: object
                              type: object
                          required:
                          - name
                          type: object
                        type: array
                      imagePullSecrets:
                        description: Pull secrets. One that a pod's namespace lacks is copied from Windlass's namespace.
                        items:
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        maxItems: 16
                        type: array
                      labels:
                        additionalProperties:
                          type: string
                        description: More labels for the pods.
                        type: object
                      nodeSelector:
                        additionalProperties:
                          type: string
                        description: More labels that a node must have.
                        type: object
                      priorityClassName:
                        description: The priority class of pods that have none.
                        nullable: true
                        type: string
                      resources:
                        description: Requests and limits for every container that lacks them.
                        properties:
                          limits:
                            description: "The most that the container may use, such as `memory: 128Mi`."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          requests:
                            description: "What the container is sure to get, such as `cpu: 10m`."
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      tolerations:
                        description: More tolerations.
                        items:
                          description: The pod this Toleration is attached to tolerates any taint that matches the triple <key,value,effect> using the matching operator <operator>.
                          properties:
                            effect:
                              description: Effect indicates the taint effect to match. Empty means match all taint effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Key is the taint key that the toleration applies to. Empty means match all taint keys. If the key is empty, operator must be Exists; this combination means to match all values and all keys.
                              type: string
                            operator:
                              description: Operator represents a key's relationship to the value. Valid operators are Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so that a pod can tolerate all taints of a particular category.
                              type: string
                            tolerationSeconds:
                              description: TolerationSeconds represents the period of time the toleration (which must be of effect NoExecute, otherwise this field is ignored) tolerates the taint. By default, it is not set, which means tolerate the taint forever (do not evict). Zero and negative values will be treated as 0 (evict immediately) by the system.
                              format: int64
                              type: integer
                            value:
                              description: Value is the taint value the toleration matches to. If the operator is Exists, the value should be empty, otherwise just a regular string.
                              type: string
                          type: object
                        type: array
                    type: object
                  rbac:
                    description: The rights of the controllers.
                    nullable: true
                    properties:
                      base:
                        description: Minimal (the default) reads CRDs and records events. Workloads also manages namespaces, Secrets, ConfigMaps, Deployments and DaemonSets, and creates CRDs.
                        enum:
                        - Minimal
                        - Workloads
                        type: string
                      rules:
                        description: More rights.
                        items:
                          description: PolicyRule holds information that describes a policy rule, but does not contain information about who the rule applies to or which namespace the rule applies to.
                          properties:
                            apiGroups:
                              description: APIGroups is the name of the APIGroup that contains the resources.  If multiple API groups are specified, any action requested against one of the enumerated resources in any API group will be allowed. "" represents the core API group and "*" represents all API groups.
                              items:
                                type: string
                              type: array
                            nonResourceURLs:
                              description: NonResourceURLs is a set of partial urls that a user should have access to.  *s are allowed, but only as the full, final step in the path Since non-resource URLs are not namespaced, this field is only applicable for ClusterRoles referenced from a ClusterRoleBinding. Rules can either apply to API resources (such as "pods" or "secrets") or non-resource URL paths (such as "/api"),  but not both.
                              items:
                                type: string
                              type: array
                            resourceNames:
                              description: ResourceNames is an optional white list of names that the rule applies to.  An empty set means that everything is allowed.
                              items:
                                type: string
                              type: array
                            resources:
                              description: Resources is a list of resources this rule applies to. '*' represents all resources.
                              items:
                                type: string
                              type: array
                            verbs:
                              description: Verbs is a list of Verbs that apply to ALL the ResourceKinds contained in this rule. '*' represents all verbs.
                              items:
                                type: string
                              type: array
                          required:
                          - verbs
                          type: object
                        type: array
                      set:
                        description: The shared ClusterRole and ServiceAccount to join; `windlass-common` by default. Members of a set hold each other's rights.
                        maxLength: 63
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    type: object
                    x-kubernetes-validations:
                    - message: base Workloads needs an explicit set, because members of a set hold each other's rights
                      rule: "!has(self.base) || self.base != 'Workloads' || has(self.set)"
                  regenerate:
                    additionalProperties:
                      type: string
                    description: By the name of a Secret, a text. Each new text lets that Secret take new values for those that the chart makes up.
                    maxProperties: 256
                    type: object
                  release:
                    description: Set by a fleet on its installations. Their sources are then read from the fleet's copies.
                    nullable: true
                    properties:
                      copies:
                        description: The fleet's copies of the sources and of the values.
                        items:
                          properties:
                            content:
                              description: A digest of the content, which names the Secrets that hold it.
                              pattern: ^([0-9a-f]{10,32})?$
                              type: string
                            key:
                              description: A digest of the place that it was read from.
                              type: string
                            version:
                              description: It changes with the content. For a ConfigMap or a Secret, it is the resourceVersion.
                              format: int64
                              nullable: true
                              type: integer
                          required:
                          - content
                          - key
                          type: object
                        type: array
                      dependencies:
                        additionalProperties:
                          type: string
                        description: The same for the packages that it depends on, by name.
                        type: object
                      fleet:
                        description: The fleet.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      highest:
                        description: The highest version of the package that may be installed.
                        nullable: true
                        type: string
                      id:
                        description: Its release.
                        type: string
                    required:
                    - fleet
                    - id
                    type: object
                  requires:
                    description: What must be there first.
                    items:
                      description: Exactly one of `installation` and `crd` is set.
                      properties:
                        crd:
                          description: A CRD that must be established.
                          maxLength: 253
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        installation:
                          description: An installation or fleet on the same cluster that must be Ready.
                          maxLength: 63
                          nullable: true
                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                          type: string
                        version:
                          description: For an installation, a version range such as `>=1.14 <2`, `^1.4`, `1.x` or `>1 !=1.2.3`. For a CRD, a version that it must serve.
                          nullable: true
                          type: string
                      type: object
                      x-kubernetes-validations:
                      - message: name either an installation or a crd
                        rule: has(self.installation) != has(self.crd)
                    maxItems: 256
                    type: array
                  rerender:
                    description: Any new text makes a new revision from the same inputs, and so renders a chart and runs the hooks again.
                    maxLength: 256
                    type: string
                  resources:
                    description: Users' resources that were Ready before an upgrade must be so after it. This says how many may not, and when.
                    nullable: true
                    properties:
                      settle:
                        description: How long after the workloads have rolled out they are looked at. The default is `30s`.
                        maxLength: 32
                        nullable: true
                        pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                        type: string
                      tolerate:
                        description: How many may turn unready, as a percentage or a number. The default is `10%`, and `100%` turns the check off.
                        maximum: 2147483647.0
                        minimum: 0.0
                        nullable: true
                        pattern: ^(100|[1-9]?[0-9])%$
                        x-kubernetes-int-or-string: true
                    type: object
                  serviceAccount:
                    description: The account that Windlass acts as for this installation.
                    nullable: true
                    properties:
                      name:
                        description: The ServiceAccount's name.
                        maxLength: 253
                        pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                        type: string
                      namespace:
                        description: The ServiceAccount's namespace.
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                  snapshots:
                    description: Whether a snapshot of the data is taken before a CRD changes and before an uninstall deletes data. True by default.
                    nullable: true
                    type: boolean
                  sources:
                    description: Release files, whose objects are installed as they are.
                    items:
                      description: Release files. Exactly one key is set.
                      maxProperties: 1
                      minProperties: 1
                      properties:
                        configMap:
                          description: A ConfigMap in Windlass's namespace. Its keys are read in order, as text or, for a binaryData key ending in `.gz`, as gzip.
                          nullable: true
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        helm:
                          description: A Helm chart.
                          nullable: true
                          properties:
                            chart:
                              description: The chart's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                            integers:
                              description: The paths of values that the chart gets as integers, as from `helm --set`. Any other number is a float, as from a file.
                              items:
                                maxLength: 1024
                                minLength: 1
                                type: string
                              maxItems: 256
                              type: array
                            interval:
                              description: How often the repository is asked for new versions. The default is `10m` for a range, and never for one version.
                              maxLength: 32
                              nullable: true
                              pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                              type: string
                            plainHTTP:
                              description: Talk to the repository without TLS.
                              type: boolean
                            releaseName:
                              description: The name that the chart's templates see; by default, the installation's or the fleet's.
                              maxLength: 53
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            repository:
                              description: The repository, as https://HOST/PATH, or the place in a registry that holds the chart, as oci://HOST/PATH.
                              maxLength: 2048
                              pattern: ^(https?|oci)://
                              type: string
                            secret:
                              description: A Secret in Windlass's namespace, with credentials or certificates for the repository.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            skipHooks:
                              description: The names of hooks that do not run.
                              items:
                                type: string
                              maxItems: 256
                              type: array
                            skipSchemaValidation:
                              description: Ignore the chart's values.schema.json, as for one that Helm rejects or that refers to other files.
                              type: boolean
                            steps:
                              description: "Minor or Major: an upgrade goes through the highest version of each minor or major on its way, one revision each."
                              enum:
                              - Minor
                              - Major
                              type: string
                            through:
                              description: Versions that an upgrade goes through if they are on its way. With `steps`, each takes the place of the highest.
                              items:
                                maxLength: 128
                                pattern: ^v?[0-9]+\.[0-9]+\.[0-9]+([-+][-+.0-9A-Za-z]+)?$
                                type: string
                              maxItems: 64
                              type: array
                            values:
                              description: Values that override those of `valuesFrom` and of the chart.
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            valuesFrom:
                              description: Values from ConfigMaps and Secrets in Windlass's namespace, merged in order. They are watched.
                              items:
                                description: Exactly one of `configMap` and `secret` is set.
                                oneOf:
                                - required:
                                  - configMap
                                - required:
                                  - secret
                                properties:
                                  configMap:
                                    description: A key of a ConfigMap.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key in it; `values.yaml` by default.
                                        maxLength: 253
                                        minLength: 1
                                        nullable: true
                                        type: string
                                      name:
                                        description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                        maxLength: 253
                                        pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  path:
                                    description: The value to set to the key's text, such as `auth.password`. Without it, the key holds a values file.
                                    maxLength: 1024
                                    minLength: 1
                                    nullable: true
                                    type: string
                                  secret:
                                    description: A key of a Secret. Its values appear in no status, Event, log or plan.
                                    nullable: true
                                    properties:
                                      key:
                                        description: The key in it; `values.yaml` by default.
                                        maxLength: 253
                                        minLength: 1
                                        nullable: true
                                        type: string
                                      name:
                                        description: The object's name. In a fleet, it and the key may have `${cluster.name}` and `${cluster.labels.KEY}`.
                                        maxLength: 253
                                        pattern: ^([a-z0-9]|\$\{cluster\.[^}]+\})([-.]*([a-z0-9]|\$\{cluster\.[^}]+\}))*$
                                        type: string
                                    required:
                                    - name
                                    type: object
                                type: object
                              maxItems: 64
                              type: array
                              x-kubernetes-list-type: atomic
                            verify:
                              description: Accept it only if it has a provenance file by a PGP key or, in a registry, a cosign signature.
                              nullable: true
                              properties:
                                key:
                                  description: One or more public keys, of which one must have signed the content.
                                  maxProperties: 1
                                  minProperties: 1
                                  properties:
                                    configMap:
                                      description: A key of a ConfigMap in Windlass's namespace.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key in it.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secret:
                                      description: A key of a Secret there.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key in it.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                              required:
                              - key
                              type: object
                            version:
                              description: The chart's version, or a range such as `^1.4` of which the highest is taken. It is the default for `spec.version`.
                              maxLength: 128
                              minLength: 1
                              type: string
                          required:
                          - chart
                          - repository
                          - version
                          type: object
                          x-kubernetes-validations:
                          - message: "an http:// repository needs plainHTTP: true"
                            rule: "!self.repository.startsWith('http://') || has(self.plainHTTP) && self.plainHTTP"
                        inline:
                          description: Whole objects.
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          maxItems: 5000
                          type: array
                          x-kubernetes-list-type: atomic
                        oci:
                          description: A Flux or ORAS artifact, or an OLM bundle image.
                          nullable: true
                          properties:
                            path:
                              description: A folder or file of the artifact, under its one top folder if it has one. A folder with a kustomization is built.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                            plainHTTP:
                              description: Talk to this registry without TLS.
                              type: boolean
                            reference:
                              description: The artifact, by tag or digest. An installation resolves a tag once, when this entry changes.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            secret:
                              description: A Secret in Windlass's namespace, with credentials or certificates for the registry.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            verify:
                              description: Accept it only if it has a cosign signature.
                              nullable: true
                              properties:
                                key:
                                  description: One or more public keys, of which one must have signed the content.
                                  maxProperties: 1
                                  minProperties: 1
                                  properties:
                                    configMap:
                                      description: A key of a ConfigMap in Windlass's namespace.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key in it.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                    secret:
                                      description: A key of a Secret there.
                                      nullable: true
                                      properties:
                                        key:
                                          description: The key in it.
                                          maxLength: 253
                                          minLength: 1
                                          type: string
                                        name:
                                          description: The object's name.
                                          maxLength: 253
                                          pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                                          type: string
                                      required:
                                      - key
                                      - name
                                      type: object
                                  type: object
                              required:
                              - key
                              type: object
                          required:
                          - reference
                          type: object
                        package:
                          description: A package from a Catalog, kept current along its channel.
                          nullable: true
                          properties:
                            catalog:
                              description: The Catalog to take it from; by default, the one with the highest priority that has it.
                              nullable: true
                              type: string
                            channel:
                              description: The channel to follow; by default, the package's default channel.
                              nullable: true
                              type: string
                            name:
                              description: The package's name.
                              maxLength: 253
                              minLength: 1
                              type: string
                            version:
                              description: A version range to stay inside, such as `>=1.2 <2`.
                              nullable: true
                              type: string
                          required:
                          - name
                          type: object
                        secret:
                          description: A Secret in Windlass's namespace, whose keys are read in the same way. It is for release files that hold Secrets.
                          nullable: true
                          properties:
                            name:
                              description: The object's name.
                              maxLength: 253
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                          required:
                          - name
                          type: object
                        url:
                          description: A release file or a tar archive of them, fetched once.
                          nullable: true
                          properties:
                            address:
                              description: An https:// address, or an http:// one together with `sha256`.
                              maxLength: 2048
                              pattern: ^https?://
                              type: string
                            path:
                              description: A folder or file of the archive, under its one top folder if it has one. A folder with a kustomization is built.
                              maxLength: 1024
                              minLength: 1
                              nullable: true
                              type: string
                            secret:
                              description: A Secret in Windlass's namespace, with credentials or certificates for the server.
                              maxLength: 253
                              nullable: true
                              pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                              type: string
                            sha256:
                              description: The SHA-256 of the file, in hexadecimal.
                              nullable: true
                              pattern: ^[0-9a-fA-F]{64}$
                              type: string
                          required:
                          - address
                          type: object
                          x-kubernetes-validations:
                          - message: an http:// address needs a sha256
                            rule: self.address.startsWith('https://') || has(self.sha256)
                      type: object
                    maxItems: 1024
                    type: array
                    x-kubernetes-list-type: atomic
                  suspend:
                    description: Neither upgrade nor repair. Deleting a suspended installation still uninstalls it.
                    type: boolean
                  timeout:
                    description: How long a revision may take before the phase is Failed, such as `90s` or `1h30m`. The default is `10m`.
                    maxLength: 32
                    nullable: true
                    pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                    type: string
                  version:
                    description: The operator's version, shown in status and matched by other installations' `requires`.
                    maxLength: 128
                    nullable: true
                    type: string
                  watchNamespaces:
                    description: The namespaces that a bundle's operator watches. By default it watches all if it can, and otherwise its own.
                    items:
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      type: string
                    maxItems: 256
                    type: array
                  windows:
                    description: If there are any, an upgrade starts only inside one of these.
                    items:
                      properties:
                        duration:
                          description: How long it stays open, such as `4h`.
                          maxLength: 32
                          pattern: ^([0-9]{1,6}(ms|s|m|h))+$
                          type: string
                        schedule:
                          description: When it opens, in the five fields of cron, such as `0 2 * * SAT`.
                          maxLength: 128
                          minLength: 1
                          type: string
                        timeZone:
                          description: The schedule's time zone, such as `Europe/Berlin`; UTC by default.
                          maxLength: 64
                          nullable: true
                          type: string
                      required:
                      - duration
                      - schedule
                      type: object
                    maxItems: 32
                    type: array
                required:
                - namespace
                type: object
                x-kubernetes-validations:
                - message: cluster is immutable
                  rule: has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)
                - message: at most one source may be a package
                  rule: "!has(self.sources) || size(self.sources.filter(s, has(s.__package__))) <= 1"
                - message: at most one source may be a chart
                  rule: "!has(self.sources) || size(self.sources.filter(s, has(s.helm))) <= 1"
                - fieldPath: .checks
                  message: "helmTests needs a chart, or hooks: Run"
                  rule: "!has(self.checks) || !self.checks.exists(c, has(c.helmTests) && c.helmTests) || has(self.hooks) && self.hooks == 'Run' || has(self.sources) && self.sources.exists(s, has(s.helm))"
                - fieldPath: .checks
                  message: "with a serviceAccount, a query needs prometheus.service: a url would be asked as Windlass"
                  rule: "!has(self.checks) || !has(self.serviceAccount) || !self.checks.exists(c, has(c.prometheus) && has(c.prometheus.url))"
            required:
            - placement
            - template
            type: object
            x-kubernetes-validations:
            - message: placement chooses the clusters; leave template.cluster out
              rule: "!has(self.template.cluster)"
            - message: the fleet makes its own releases; leave template.release out
              rule: "!has(self.template.release)"
            - message: the first wave tries a release out, and allows no failure; remove its maxFailures
              rule: "!has(self.rollout) || !has(self.rollout.waves) || size(self.rollout.waves) == 0 || !has(self.rollout.waves[0].maxFailures) || string(self.rollout.waves[0].maxFailures) in ['0', '0%']"
          status:
            default:
              observedGeneration: -1
            description: What Windlass last observed.
            nullable: true
            properties:
              advice:
                description: The two parts of the Ready message, while it ends with a next step.
                nullable: true
                properties:
                  cause:
                    description: What is the matter.
                    type: string
                  nextStep:
                    description: What to do about it.
                    type: string
                required:
                - cause
                - nextStep
                type: object
              available:
                description: A newer version of the chart, which the template's range does not take.
                nullable: true
                type: string
              clusters:
                description: Each cluster that is placed, or has an installation of this fleet.
                items:
                  properties:
                    message:
                      description: Why it is not Ready on the release.
                      nullable: true
                      type: string
                    name:
                      description: The MemberCluster's name.
                      type: string
                    phase:
                      description: Its installation's phase.
                      type: string
                    reason:
                      description: The reason on its installation's Ready condition.
                      nullable: true
                      type: string
                    revision:
                      description: The revision that was last applied there in full.
                      nullable: true
                      type: string
                    version:
                      description: The operator's version in that.
                      nullable: true
                      type: string
                    wave:
                      description: Its wave, if the rollout has any.
                      nullable: true
                      type: string
                  required:
                  - name
                  - phase
                  type: object
                type: array
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              counts:
                description: How many clusters are placed, and how many are Ready on the release.
                nullable: true
                properties:
                  ready:
                    description: The ones that are in place and healthy.
                    format: int64
                    type: integer
                  total:
                    description: All of them.
                    format: int64
                    type: integer
                required:
                - ready
                - total
                type: object
              history:
                description: The stored releases, newest first. `revision` is the release.
                items:
                  properties:
                    appliedBefore:
                      description: Its latest rollout has not applied it in full, but an earlier one has.
                      type: boolean
                    changedBy:
                      description: The field manager whose change brought it about, if that is known.
                      nullable: true
                      type: string
                    follows:
                      description: The revision that it took the place of.
                      nullable: true
                      type: string
                    forcedBy:
                      description: The field manager whose `forceRevision` accepted harm to data.
                      nullable: true
                      type: string
                    outcome:
                      description: Started, Applied or RolledBack.
                      type: string
                    revision:
                      description: The revision.
                      type: string
                    startedAt:
                      description: When its first write was made.
                      format: date-time
                      type: string
                    version:
                      description: The operator's version in it.
                      nullable: true
                      type: string
                    via:
                      description: "What the change came through, unless it was an edit of the spec: a ConfigMap, a Secret, a fleet, a new version, a rollback or a failure."
                      nullable: true
                      type: string
                  required:
                  - outcome
                  - revision
                  - startedAt
                  type: object
                type: array
              observedGeneration:
                default: -1
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: The phase of the fleet as a whole.
                nullable: true
                type: string
              pin:
                description: Set while `pinRelease` is.
                nullable: true
                properties:
                  content:
                    description: A digest of the spec's content when it was first pinned.
                    nullable: true
                    type: string
                  holdsBackChange:
                    default: false
                    description: The spec's content has changed since, to no effect.
                    type: boolean
                  revision:
                    description: The revision that runs in place of the spec's.
                    type: string
                required:
                - revision
                type: object
              refused:
                description: True while the spec's latest change gives no release, and so has reached no cluster.
                nullable: true
                type: boolean
              release:
                description: The release that is being rolled out, or that runs.
                nullable: true
                type: string
              version:
                description: The template's version in it.
                nullable: true
                type: string
              waves:
                description: The waves in their order, if the rollout has any.
                items:
                  properties:
                    counts:
                      description: How many clusters it has, and how many are Ready on the release.
                      properties:
                        ready:
                          description: The ones that are in place and healthy.
                          format: int64
                          type: integer
                        total:
                          description: All of them.
                          format: int64
                          type: integer
                      required:
                      - ready
                      - total
                      type: object
                    name:
                      description: Its name, or `(rest)` for the clusters that are in no wave.
                      type: string
                    state:
                      description: Waiting, AwaitingApproval, Rolling, Halted, Soaking, Passed or Empty.
                      type: string
                  required:
                  - counts
                  - name
                  - state
                  type: object
                type: array
            type: object
        required:
        - spec
        title: FleetInstallation
        type: object
    served: true
    storage: true
    subresources:
      status: {}
