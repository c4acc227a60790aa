apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxpools.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 5d82b87ddede27b4
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: SandboxPool
    plural: sandboxpools
    singular: sandboxpool
    shortNames:
      - sbp
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.warm
          statusReplicasPath: .status.idleReplicas
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Warm
          type: integer
          jsonPath: .status.warmTarget
        - name: Idle
          type: integer
          jsonPath: .status.idleReplicas
        - name: Running
          type: integer
          jsonPath: .status.runningReplicas
        - name: Max
          type: integer
          jsonPath: .spec.maxReplicas
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: Keeps Pods warm, so that a claim gets one at once.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              x-kubernetes-validations:
                - rule: has(self.template) != has(self.templateName)
                  message: set either template or templateName
                - rule: self.recycle != 'InPlace' || !has(self.snapshots) || !has(self.snapshots.contents)
                  message: "snapshots.contents needs recycle: Replace, or a snapshot would hold an earlier user's files"
                - rule: self.recycle != 'InPlace' || !(has(self.preload) || has(self.maxSize) || has(self.volumes))
                  message: "preload, maxSize and volumes need recycle: Replace"
                - rule: "!has(self.preload) || !(has(self.idleImage) || has(self.volumes))"
                  message: preload goes with neither idleImage nor volumes, since those start a new container
              properties:
                warm:
                  default: 1
                  description: Idle Pods to keep ready. `kubectl scale` sets it.
                  type: integer
                  minimum: 0
                  maximum: 10000
                maxReplicas:
                  default: 100
                  description: The most Pods, idle or claimed.
                  type: integer
                  minimum: 0
                  maximum: 10000
                autoscaling:
                  description: "Follow demand. The spec is never written: see status.warmTarget."
                  type: object
                  required:
                    - maxWarm
                  properties:
                    maxWarm:
                      type: integer
                      minimum: 0
                      maximum: 10000
                      description: The most idle Pods to keep. `warm` is the least.
                    window:
                      default: 2m
                      description: As many Pods are kept warm as were claimed within this time.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                idleTimeout:
                  description: Release a sandbox that gets no request for this long. Left out, never.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                startupTimeout:
                  default: 2m
                  description: How long a claim may wait for a Pod and for its start.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                recycle:
                  default: Replace
                  description: Replace deletes a released Pod. InPlace returns it to idle with its files and volumes, which suits only users who trust each other.
                  type: string
                  enum:
                    - Replace
                    - InPlace
                agent:
                  description: Inject (the default) adds `davit agent` to the first container. Image means that the image starts it, or E2B's envd. None is for plain HTTP servers.
                  type: string
                  enum:
                    - Inject
                    - Image
                    - None
                template:
                  description: The Pods to make. Or use templateName.
                  type: object
                  required:
                    - spec
                  properties:
                    metadata:
                      description: Added to each Pod's metadata.
                      type: object
                      properties:
                        labels:
                          description: Labels for every Pod.
                          type: object
                          maxProperties: 128
                          additionalProperties:
                            type: string
                            maxLength: 65536
                        annotations:
                          description: Annotations for every Pod.
                          type: object
                          maxProperties: 128
                          additionalProperties:
                            type: string
                            maxLength: 65536
                    spec:
                      type: object
                      required:
                        - containers
                      x-kubernetes-validations:
                        - rule: "!has(self.hostNetwork) || !self.hostNetwork"
                          message: hostNetwork is not allowed in a sandbox
                      description: A Pod spec, with all its usual fields.
                      properties:
                        containers:
                          minItems: 1
                          maxItems: 32
                          type: array
                          description: The first one is the sandbox; any others run beside it.
                          items:
                            type: object
                            required:
                              - name
                              - image
                            properties:
                              name:
                                type: string
                                maxLength: 63
                                description: Its name.
                              image:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: Its image.
                            x-kubernetes-preserve-unknown-fields: true
                        hostNetwork:
                          description: "Refused: a sandbox's ports would be the node's."
                          type: boolean
                      x-kubernetes-preserve-unknown-fields: true
                templateName:
                  description: A SandboxTemplate to make the Pods from.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                idleImage:
                  description: An image for idle Pods to run instead. Each claim then swaps the template's image in, which takes about two seconds.
                  type: string
                  minLength: 1
                  maxLength: 512
                allowedImages:
                  default: []
                  description: Images that a tenant's claim may ask for. `*` matches any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 512
                allowedLabels:
                  default: []
                  description: Label keys that a tenant's claim may set. `*` matches any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 512
                allowedAnnotations:
                  default: []
                  description: Annotation keys that a tenant's claim may set. `*` matches any text.
                  maxItems: 64
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 512
                maxPerKey:
                  description: The most sandboxes that one tenant key may hold in this pool.
                  type: integer
                  minimum: 0
                  maximum: 10000
                maxPerNamespace:
                  description: Refuse claims while the namespace has this many sandboxes in Pods, of all its pools.
                  type: integer
                  minimum: 0
                  maximum: 10000
                maxLifetime:
                  description: End a sandbox that has run this long, whatever its timeout. Pauses do not count.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                maxSize:
                  description: How far a claim or a built template may raise the first container's limits. It takes Kubernetes 1.33.
                  type: object
                  properties:
                    cpu:
                      x-kubernetes-int-or-string: true
                      anyOf:
                        - type: integer
                        - type: string
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                      maxLength: 32
                      description: The most CPUs.
                    memory:
                      x-kubernetes-int-or-string: true
                      anyOf:
                        - type: integer
                        - type: string
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                      maxLength: 32
                      description: The most memory.
                preload:
                  description: A built template, as name or name:tag, to keep restored and started in idle Pods.
                  type: string
                  maxLength: 257
                  pattern: ^[-a-z0-9_]+(:[-\w.]+)?$
                volumes:
                  description: Lets tenants make volumes, and mount them in this pool's sandboxes.
                  type: object
                  properties:
                    size:
                      x-kubernetes-int-or-string: true
                      anyOf:
                        - type: integer
                        - type: string
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                      maxLength: 32
                      default: 1Gi
                      description: Of each volume.
                    storageClassName:
                      description: Left out, the cluster's default.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    accessMode:
                      default: ReadWriteOnce
                      description: With ReadWriteOnce, all of a volume's sandboxes must fit on one node.
                      type: string
                      enum:
                        - ReadWriteOnce
                        - ReadWriteMany
                    maxCount:
                      default: 100
                      description: The most volumes in the namespace.
                      type: integer
                      minimum: 0
                      maximum: 10000
                logCommands:
                  description: Put commands' arguments, and the names of their variables, into a sandbox's own log.
                  type: boolean
                network:
                  default:
                    internet: true
                    allowEgress: []
                  description: What sandboxes may connect to. It takes a CNI that enforces NetworkPolicies.
                  type: object
                  properties:
                    internet:
                      default: true
                      description: Whether a claim may reach public addresses.
                      type: boolean
                    allowEgress:
                      default: []
                      description: What else every sandbox may reach, besides DNS.
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        required:
                          - to
                        properties:
                          to:
                            minItems: 1
                            maxItems: 64
                            type: array
                            description: The destinations, as in a NetworkPolicy.
                            items:
                              type: object
                              properties:
                                podSelector:
                                  description: Selects Pods.
                                  type: object
                                  properties:
                                    matchLabels:
                                      description: Labels that must all match.
                                      type: object
                                      maxProperties: 128
                                      additionalProperties:
                                        type: string
                                        maxLength: 65536
                                    matchExpressions:
                                      description: Tests that must all hold.
                                      maxItems: 32
                                      type: array
                                      items:
                                        type: object
                                        required:
                                          - key
                                          - operator
                                        properties:
                                          key:
                                            type: string
                                            maxLength: 317
                                            description: The label's key.
                                          operator:
                                            type: string
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            description: The test.
                                          values:
                                            description: The values for In and NotIn.
                                            maxItems: 64
                                            type: array
                                            items:
                                              type: string
                                              maxLength: 63
                                namespaceSelector:
                                  description: Selects namespaces.
                                  type: object
                                  properties:
                                    matchLabels:
                                      description: Labels that must all match.
                                      type: object
                                      maxProperties: 128
                                      additionalProperties:
                                        type: string
                                        maxLength: 65536
                                    matchExpressions:
                                      description: Tests that must all hold.
                                      maxItems: 32
                                      type: array
                                      items:
                                        type: object
                                        required:
                                          - key
                                          - operator
                                        properties:
                                          key:
                                            type: string
                                            maxLength: 317
                                            description: The label's key.
                                          operator:
                                            type: string
                                            enum:
                                              - In
                                              - NotIn
                                              - Exists
                                              - DoesNotExist
                                            description: The test.
                                          values:
                                            description: The values for In and NotIn.
                                            maxItems: 64
                                            type: array
                                            items:
                                              type: string
                                              maxLength: 63
                                ipBlock:
                                  description: Selects addresses.
                                  type: object
                                  required:
                                    - cidr
                                  properties:
                                    cidr:
                                      type: string
                                      maxLength: 43
                                      pattern: ^[0-9a-fA-F:.]+\/[0-9]{1,3}$
                                      description: The range.
                                    except:
                                      description: Ranges within it to leave out.
                                      maxItems: 64
                                      type: array
                                      items:
                                        type: string
                                        maxLength: 43
                                        pattern: ^[0-9a-fA-F:.]+\/[0-9]{1,3}$
                          ports:
                            description: Left out, every port.
                            maxItems: 64
                            type: array
                            items:
                              type: object
                              required:
                                - port
                              properties:
                                protocol:
                                  description: Defaults to TCP.
                                  type: string
                                  enum:
                                    - TCP
                                    - UDP
                                    - SCTP
                                port:
                                  type: integer
                                  minimum: 1
                                  maximum: 65535
                                  description: The port.
                                endPort:
                                  description: Makes it a range.
                                  type: integer
                                  minimum: 1
                                  maximum: 65535
                snapshots:
                  description: What becomes of paused sandboxes, and what a snapshot holds.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!has(self.keepPodFor) || has(self.contents)"
                      message: "keepPodFor needs contents: Files, because a stored sandbox loses its processes"
                  properties:
                    contents:
                      description: "Files is your word that files are enough: a stored sandbox, a snapshot or a fork starts its processes afresh. Left out, a snapshot or fork that asks for memory is refused."
                      type: string
                      enum:
                        - Files
                    keepPodFor:
                      description: How long a paused sandbox stays frozen in its Pod, before its files go to the object store. Left out, it keeps its Pod.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    retention:
                      description: How long after its pause a sandbox is deleted. Left out, never.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                suspend:
                  default: false
                  description: If true, idle Pods go and claims are refused. Claimed sandboxes run on.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                replicas:
                  type: integer
                  description: All Pods.
                idleReplicas:
                  type: integer
                  description: Idle Pods that a claim can have now.
                unavailableIdleReplicas:
                  type: integer
                  description: Idle Pods that are not ready yet, or no longer.
                startingReplicas:
                  type: integer
                  description: Claimed Pods that are swapping their image.
                runningReplicas:
                  type: integer
                  description: Sandboxes in use.
                pausedReplicas:
                  type: integer
                  description: Paused sandboxes that are frozen in their Pods.
                stoppingReplicas:
                  type: integer
                  description: Pods that are being recycled or deleted.
                failedReplicas:
                  type: integer
                  description: Pods that failed and are about to be replaced.
                pendingRequests:
                  type: integer
                  description: Claims that wait for a Pod.
                warmTarget:
                  type: integer
                  description: The idle Pods wanted now, with autoscaling.
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 54 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must start with a letter and have at most 54 lower-case letters, digits and dashes
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxtemplates.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 81654951fd4540b1
spec:
  group: davit.dev
  scope: Cluster
  names:
    kind: SandboxTemplate
    plural: sandboxtemplates
    singular: sandboxtemplate
    shortNames:
      - sbt
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Image
          type: string
          jsonPath: .spec.template.spec.containers[0].image
        - name: Description
          type: string
          jsonPath: .spec.description
          priority: 1
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A Pod template that SandboxPools in any namespace can name.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - template
              properties:
                description:
                  description: For people who choose a template.
                  type: string
                  maxLength: 1024
                template:
                  type: object
                  required:
                    - spec
                  description: The Pods to make.
                  properties:
                    metadata:
                      description: Added to each Pod's metadata.
                      type: object
                      properties:
                        labels:
                          description: Labels for every Pod.
                          type: object
                          maxProperties: 128
                          additionalProperties:
                            type: string
                            maxLength: 65536
                        annotations:
                          description: Annotations for every Pod.
                          type: object
                          maxProperties: 128
                          additionalProperties:
                            type: string
                            maxLength: 65536
                    spec:
                      type: object
                      required:
                        - containers
                      x-kubernetes-validations:
                        - rule: "!has(self.hostNetwork) || !self.hostNetwork"
                          message: hostNetwork is not allowed in a sandbox
                      description: A Pod spec, with all its usual fields.
                      properties:
                        containers:
                          minItems: 1
                          maxItems: 32
                          type: array
                          description: The first one is the sandbox; any others run beside it.
                          items:
                            type: object
                            required:
                              - name
                              - image
                            properties:
                              name:
                                type: string
                                maxLength: 63
                                description: Its name.
                              image:
                                type: string
                                minLength: 1
                                maxLength: 512
                                description: Its image.
                            x-kubernetes-preserve-unknown-fields: true
                        hostNetwork:
                          description: "Refused: a sandbox's ports would be the node's."
                          type: boolean
                      x-kubernetes-preserve-unknown-fields: true
                agent:
                  description: Inject (the default) adds `davit agent` to the first container. Image means that the image starts it, or E2B's envd. None is for plain HTTP servers.
                  type: string
                  enum:
                    - Inject
                    - Image
                    - None
                idleImage:
                  description: An image for idle Pods to run instead. Each claim then swaps the template's image in, which takes about two seconds.
                  type: string
                  minLength: 1
                  maxLength: 512
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxsnapshots.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 90f05d072ee71e8e
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: SandboxSnapshot
    plural: sandboxsnapshots
    singular: sandboxsnapshot
    shortNames:
      - sbs
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Purpose
          type: string
          jsonPath: .spec.purpose
        - name: Pool
          type: string
          jsonPath: .spec.pool
        - name: Bytes
          type: integer
          jsonPath: .spec.size
        - name: Sandbox
          type: string
          jsonPath: .spec.sandbox
          priority: 1
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A sandbox's files in the object store. davit writes and signs these; deleting one deletes its bytes.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - purpose
                - format
                - sandbox
                - pool
                - image
                - imageId
                - architecture
                - takenAt
                - object
                - mac
              properties:
                purpose:
                  type: string
                  enum:
                    - Pause
                    - Snapshot
                    - Fork
                    - Build
                  description: Pause stands for a paused sandbox that has no Pod. Fork lasts only while its forks start. Build is a template, or some of its steps.
                format:
                  type: integer
                  description: The version of the stored bytes.
                name:
                  description: The name that its user gave it.
                  type: string
                  maxLength: 128
                cacheKey:
                  description: "Of a Build: the hash of the steps that made it."
                  type: string
                  maxLength: 64
                sandbox:
                  type: string
                  maxLength: 63
                  description: The id of the sandbox that it was taken from.
                pool:
                  type: string
                  maxLength: 63
                  description: The pool whose Pods it is restored into.
                image:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: The image that it lies over.
                imageId:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: That image's digest.
                architecture:
                  type: string
                  maxLength: 32
                  description: Of the davit that stored it.
                takenAt:
                  type: string
                  maxLength: 32
                  description: When it was begun.
                expiresAt:
                  description: When it is deleted, unless a SandboxBuild names it.
                  type: string
                  maxLength: 32
                object:
                  type: string
                  maxLength: 256
                  description: Its key in the object store.
                size:
                  description: Its bytes. Set, with sha256, once all are stored and verified.
                  type: integer
                sha256:
                  description: Of those bytes.
                  type: string
                  maxLength: 64
                record:
                  description: "Of a Pause: the sandbox's own record, as JSON."
                  type: string
                  maxLength: 262144
                resumedIn:
                  description: "Of a Pause: the UID of the Pod that won its resume."
                  type: string
                  maxLength: 63
                mac:
                  type: string
                  maxLength: 80
                  description: davit's signature over the rest.
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                uploadedBytes:
                  type: integer
                  description: So far.
                uploadedAt:
                  type: string
                  description: When the upload last showed that it is alive.
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxbuilds.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: f820a56bc3aa859e
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: SandboxBuild
    plural: sandboxbuilds
    singular: sandboxbuild
    shortNames:
      - sbb
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Template
          type: string
          jsonPath: .spec.template
        - name: State
          type: string
          jsonPath: .spec.state
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: One build of an E2B template. davit writes these; a template is all the builds of one name.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - template
                - tags
                - state
                - createdAt
              properties:
                template:
                  type: string
                  maxLength: 128
                  description: The template's name.
                tags:
                  maxItems: 256
                  type: array
                  description: The tags that it was given.
                  items:
                    type: object
                    required:
                      - name
                      - at
                    properties:
                      name:
                        type: string
                        maxLength: 128
                        description: The tag.
                      at:
                        type: string
                        maxLength: 32
                        description: When it was given. A tag means the build that got it last.
                state:
                  type: string
                  enum:
                    - waiting
                    - building
                    - ready
                    - error
                  description: It waits until its steps are sent.
                createdAt:
                  type: string
                  maxLength: 32
                  description: When it was asked for.
                finishedAt:
                  description: When it became ready, or failed.
                  type: string
                  maxLength: 32
                snapshot:
                  description: The SandboxSnapshot that its sandboxes start from.
                  type: string
                  maxLength: 63
                failedStep:
                  description: A step's number, base or finalize.
                  type: string
                  maxLength: 16
                problem:
                  description: Why it failed. A step's output is in the build's log alone.
                  type: string
                  maxLength: 256
                size:
                  description: What was asked for. Its sandboxes get as much of it as their pool allows.
                  type: object
                  properties:
                    cpus:
                      description: CPUs.
                      type: integer
                    memory:
                      description: Bytes.
                      type: integer
                pool:
                  description: The pool that its sandboxes run in.
                  type: string
                  maxLength: 63
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                aliveAt:
                  type: string
                  description: When the replica that runs it last showed that it is alive.
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxkeys.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: f31ddb3047baaf4f
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: SandboxKey
    plural: sandboxkeys
    singular: sandboxkey
    shortNames:
      - sbk
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Key
          type: string
          jsonPath: .spec.name
        - name: Expires
          type: string
          jsonPath: .spec.expiresAt
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: An API key that opens its own namespace. `davit sandbox key create` makes one; deleting it revokes the key.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - sha256
              properties:
                sha256:
                  type: string
                  maxLength: 64
                  pattern: ^[0-9a-f]{64}$
                  description: Of the key, which is stored nowhere.
                name:
                  description: For people.
                  type: string
                  maxLength: 63
                expiresAt:
                  description: When it stops working, in RFC 3339.
                  type: string
                  maxLength: 32
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeyclusters.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 66d416c0c37a14c4
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: ValkeyCluster
    plural: valkeyclusters
    singular: valkeycluster
    shortNames:
      - vkc
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Shards
          type: integer
          jsonPath: .spec.shards
        - name: Replicas
          type: integer
          jsonPath: .spec.replicasPerShard
        - name: Version
          type: string
          jsonPath: .status.version
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A sharded Valkey cluster.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - image
              x-kubernetes-validations:
                - rule: has(self.tls) == has(oldSelf.tls)
                  message: "tls cannot be added or removed: make a new instance"
                - rule: has(self.storage) == has(oldSelf.storage)
                  message: "storage cannot be added or removed: make a new instance"
                - rule: "!self.suspend || has(self.storage)"
                  message: suspend needs storage, or it would lose the data
                - rule: "!has(self.slots) || (self.slots.exists(r, r.shard == self.shards - 1) && self.slots.all(a, a.shard < self.shards && (a.shard == 0 || self.slots.exists(b, b.shard == a.shard - 1))))"
                  message: slots must give a range to each shard, and to no other
              properties:
                shards:
                  default: 3
                  description: The number of primaries.
                  type: integer
                  minimum: 1
                  maximum: 128
                replicasPerShard:
                  default: 1
                  description: Replicas besides each primary.
                  type: integer
                  minimum: 0
                  maximum: 5
                slots:
                  description: Hand-picked slot ranges, in place of an even spread.
                  maxItems: 256
                  type: array
                  x-kubernetes-validations:
                    - rule: self.map(r, r.last - r.first + 1).sum() == 16384 && self.all(a, a.first <= a.last && self.exists_one(b, a.first <= b.last && b.first <= a.last))
                      message: must cover each slot from 0 to 16383 exactly once
                  items:
                    type: object
                    required:
                      - shard
                      - first
                      - last
                    properties:
                      shard:
                        type: integer
                        minimum: 0
                        maximum: 127
                        description: The shard, from 0.
                      first:
                        type: integer
                        minimum: 0
                        maximum: 16383
                        description: The range's first slot.
                      last:
                        type: integer
                        minimum: 0
                        maximum: 16383
                        description: Its last slot.
                image:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: A Valkey image, or Redis 7.2. It needs sh.
                imagePullPolicy:
                  description: As in a Pod.
                  type: string
                  enum:
                    - Always
                    - IfNotPresent
                    - Never
                imagePullSecrets:
                  description: As in a Pod.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: The Secret's name.
                resources:
                  description: For each server. maxmemory is 70% of a memory limit.
                  type: object
                  properties:
                    requests:
                      description: What the container is sure to get.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                    limits:
                      description: The most that it may use.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                antiAffinity:
                  default: Preferred
                  description: "Keeps Pods on different nodes: where possible, within each shard, or all of them."
                  type: string
                  enum:
                    - Preferred
                    - RequiredInShard
                    - Required
                    - None
                affinity:
                  description: As in a Pod. A podAntiAffinity here replaces the preset.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector:
                  description: As in a Pod.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                tolerations:
                  description: As in a Pod.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                topologySpreadConstraints:
                  description: As in a Pod.
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                priorityClassName:
                  description: As in a Pod.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                serviceAccountName:
                  description: As in a Pod. Its token is not mounted.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                securityContext:
                  description: The Pods' security context. User and group 999 stay, unless it is empty or sets runAsUser or runAsNonRoot.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podLabels:
                  description: Labels for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                podAnnotations:
                  description: Annotations for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                exporter:
                  description: Serves metrics on port 9121 of each Pod.
                  type: object
                  required:
                    - image
                  properties:
                    image:
                      type: string
                      minLength: 1
                      maxLength: 512
                      description: An image of redis_exporter.
                    resources:
                      description: For the exporter's container.
                      type: object
                      properties:
                        requests:
                          description: What the container is sure to get.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                        limits:
                          description: The most that it may use.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                    securityContext:
                      description: For the exporter's container.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                auth:
                  description: The default user's password.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.enabled || !has(self.passwordSecrets)
                      message: "passwordSecrets needs enabled: true"
                  properties:
                    enabled:
                      default: true
                      description: If false, the default user has no password.
                      type: boolean
                    passwordSecrets:
                      description: Secrets with a key password, in place of a generated one. List two to rotate.
                      minItems: 1
                      maxItems: 2
                      type: array
                      items:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                tls:
                  description: TLS on every link. If empty, davit makes and renews a CA.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!(has(self.secretName) && has(self.issuerRef))"
                      message: give secretName or issuerRef, not both
                  properties:
                    secretName:
                      description: A Secret with tls.crt, tls.key and ca.crt.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    issuerRef:
                      description: A cert-manager issuer. davit writes the Certificate.
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The issuer's name.
                        kind:
                          default: Issuer
                          description: Issuer or ClusterIssuer.
                          type: string
                          maxLength: 63
                        group:
                          default: cert-manager.io
                          description: The issuer's API group.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                access:
                  description: How the servers are reached.
                  type: object
                  properties:
                    type:
                      default: ClusterIP
                      description: Other than ClusterIP, each Pod gets a Service and announces its address.
                      type: string
                      enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                    podServices:
                      description: With ClusterIP, whether each data server announces the IP of a Service of its own, which a certificate can name. Left out, status.podServices decides.
                      type: boolean
                    annotations:
                      description: Annotations for the Services.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    host:
                      description: With NodePort, the IP to announce in place of that of each Pod's node.
                      type: string
                      maxLength: 45
                      pattern: ^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)$
                    ipFamily:
                      description: The family of the Services, and of the Pod addresses that are used.
                      type: string
                      enum:
                        - IPv4
                        - IPv6
                connectionSecret:
                  description: Additions to the Secret <name>-connection.
                  type: object
                  properties:
                    labels:
                      description: Labels to add.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations to add, such as a mirror's.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                suspend:
                  default: false
                  description: If true, the Pods stop and their volumes stay.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
                config:
                  description: Server settings. They apply live where possible, and otherwise by a restart.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                modules:
                  description: Modules to load.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    required:
                      - path
                    properties:
                      path:
                        type: string
                        minLength: 1
                        maxLength: 512
                        description: The module's file in the image.
                      args:
                        description: Its arguments.
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          maxLength: 1024
                storage:
                  description: A volume for each Pod. Without it, data is in memory only.
                  type: object
                  required:
                    - capacity
                  properties:
                    capacity:
                      x-kubernetes-int-or-string: true
                      anyOf:
                        - type: integer
                        - type: string
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                      maxLength: 32
                      description: The size of each Pod's volume. It can grow.
                    storageClassName:
                      description: The class of new volumes.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    retain:
                      default: true
                      description: If false, the volumes go with this object.
                      type: boolean
                backup:
                  description: Backups on a schedule. They need objectStore in davit's config file.
                  type: object
                  required:
                    - schedule
                  properties:
                    schedule:
                      type: string
                      maxLength: 128
                      description: "When to take a backup: five cron fields, or a name such as @daily, in UTC."
                    keepLast:
                      default: 7
                      description: How many good scheduled backups to keep.
                      type: integer
                      minimum: 1
                      maximum: 1000
                restoreFrom:
                  description: A backup to load, once, if the instance is empty. Clients wait until it is in.
                  type: object
                  required:
                    - backup
                  properties:
                    backup:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: Its name in this namespace. The ValkeyBackup need not exist.
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                nodes:
                  type: array
                  description: Each server.
                  items:
                    type: object
                    required:
                      - pod
                      - role
                    properties:
                      pod:
                        type: string
                        description: The Pod's name.
                      shard:
                        description: Its shard.
                        type: integer
                      role:
                        type: string
                        enum:
                          - primary
                          - replica
                          - sentinel
                          - none
                          - unknown
                        description: none if it has not joined, and unknown if it does not answer.
                      inSync:
                        description: Whether a replica's link is up.
                        type: boolean
                      id:
                        description: Its cluster node id, when it last answered.
                        type: string
                      version:
                        description: The server's version.
                        type: string
                      ip:
                        description: The Pod's IP.
                        type: string
                      announced:
                        description: Its address outside the Pod network.
                        type: string
                      nodeName:
                        description: The Kubernetes node that runs it.
                        type: string
                      problem:
                        description: Why its role is unknown.
                        type: string
                version:
                  type: string
                  description: The newest server version that has run.
                podServices:
                  type: boolean
                  description: True if it was made with a certificate that davit asks for, and gives clients IPs.
                image:
                  type: string
                  description: The image in use, which lags spec.image while that is checked.
                backupScheduledAt:
                  type: string
                  description: When the schedule last made a ValkeyBackup.
                restore:
                  type: object
                  required:
                    - backup
                    - phase
                  description: How far restoreFrom has got.
                  properties:
                    backup:
                      type: string
                      description: The backup's name.
                    phase:
                      type: string
                      enum:
                        - Loading
                        - Complete
                        - Refused
                      description: Refused if the instance had data of its own.
                    bytes:
                      description: How much of the backup is in.
                      type: integer
                    size:
                      description: How much it has.
                      type: integer
                    problem:
                      description: Why the last attempt ended.
                      type: object
                      required:
                        - state
                        - reason
                        - message
                      properties:
                        state:
                          type: string
                          enum:
                            - reconciling
                            - stalled
                          description: stalled if someone has to act.
                        reason:
                          type: string
                          description: One word for it.
                        message:
                          type: string
                          description: What is wrong.
                formed:
                  type: boolean
                  description: True once every slot has had an owner.
                shards:
                  type: array
                  description: Each shard.
                  items:
                    type: object
                    required:
                      - index
                      - slots
                    properties:
                      index:
                        type: integer
                        description: The shard, from 0.
                      primary:
                        description: The Pod that is its primary.
                        type: string
                      slots:
                        type: string
                        description: Its slots, such as 0-100,200.
                resharding:
                  type: object
                  required:
                    - total
                    - remaining
                    - to
                  description: Progress, while slots move.
                  properties:
                    total:
                      type: integer
                      description: The slots that were to move.
                    remaining:
                      type: integer
                      description: Those that have yet to.
                    to:
                      type: integer
                      description: The shard that is receiving slots.
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must start with a letter and have at most 40 lower-case letters, digits and dashes
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeyfailovers.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 46b05073ac830395
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: ValkeyFailover
    plural: valkeyfailovers
    singular: valkeyfailover
    shortNames:
      - vkf
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Primary
          type: string
          jsonPath: .status.primary.pod
        - name: Replicas
          type: integer
          jsonPath: .spec.replicas
        - name: Policy
          type: string
          jsonPath: .status.policy
        - name: Version
          type: string
          jsonPath: .status.version
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A Valkey primary, alone or with replicas.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - image
              x-kubernetes-validations:
                - rule: has(self.tls) == has(oldSelf.tls)
                  message: "tls cannot be added or removed: make a new instance"
                - rule: has(self.storage) == has(oldSelf.storage)
                  message: "storage cannot be added or removed: make a new instance"
                - rule: "!self.suspend || has(self.storage)"
                  message: suspend needs storage, or it would lose the data
                - rule: "[has(self.sentinel), has(self.sentinelRef), has(self.externalSentinels)].filter(x, x).size() <= (self.replicas > 0 ? 1 : 0)"
                  message: "give at most one of sentinel, sentinelRef and externalSentinels, and none with replicas: 0"
                - rule: "!has(self.sentinel) || !has(self.monitor) || !has(self.monitor.quorum) || self.monitor.quorum <= self.sentinel.replicas"
                  message: monitor.quorum cannot be more than sentinel.replicas
              properties:
                replicas:
                  default: 1
                  description: Besides the primary. 0 is standalone.
                  type: integer
                  minimum: 0
                  maximum: 5
                sentinel:
                  description: Sentinels of its own, as the ValkeySentinel <name>-sentinel.
                  type: object
                  properties:
                    replicas:
                      default: 3
                      description: The number of Sentinels, which is odd.
                      type: integer
                      minimum: 3
                      maximum: 9
                      x-kubernetes-validations:
                        - rule: self % 2 == 1
                          message: must be odd
                    resources:
                      description: For each server. maxmemory is 70% of a memory limit.
                      type: object
                      properties:
                        requests:
                          description: What the container is sure to get.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                        limits:
                          description: The most that it may use.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                    antiAffinity:
                      default: Preferred
                      description: "Keeps Pods on different nodes: where possible, within each shard, or all of them."
                      type: string
                      enum:
                        - Preferred
                        - RequiredInShard
                        - Required
                        - None
                    affinity:
                      description: As in a Pod. A podAntiAffinity here replaces the preset.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    nodeSelector:
                      description: As in a Pod.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    tolerations:
                      description: As in a Pod.
                      maxItems: 32
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    podLabels:
                      description: Labels for the Pods.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    podAnnotations:
                      description: Annotations for the Pods.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                sentinelRef:
                  description: A shared ValkeySentinel in this namespace.
                  type: object
                  required:
                    - name
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Its name.
                externalSentinels:
                  description: Sentinels that davit does not run.
                  type: object
                  required:
                    - addresses
                  properties:
                    addresses:
                      minItems: 1
                      maxItems: 9
                      type: array
                      description: Each Sentinel, as host:port.
                      items:
                        type: string
                        maxLength: 260
                        pattern: ^(\[[0-9a-fA-F:.]+\]|[a-zA-Z0-9][a-zA-Z0-9.-]*):[0-9]{1,5}$
                    username:
                      description: The user that davit logs in as.
                      type: string
                      maxLength: 128
                    passwordSecret:
                      description: A Secret with a key password.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                monitor:
                  description: When a primary counts as failed.
                  default: {}
                  type: object
                  properties:
                    downAfter:
                      default: 5s
                      description: How long a primary may be silent. With Sentinels, keep it at 5s or more.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    failoverTimeout:
                      default: 30s
                      description: Sentinel's failover-timeout.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                    parallelSyncs:
                      default: 1
                      description: Sentinel's parallel-syncs.
                      type: integer
                      minimum: 1
                      maximum: 5
                    quorum:
                      description: By default, most of the Sentinels.
                      type: integer
                      minimum: 1
                      maximum: 9
                image:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: A Valkey image, or Redis 7.2. It needs sh.
                imagePullPolicy:
                  description: As in a Pod.
                  type: string
                  enum:
                    - Always
                    - IfNotPresent
                    - Never
                imagePullSecrets:
                  description: As in a Pod.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: The Secret's name.
                resources:
                  description: For each server. maxmemory is 70% of a memory limit.
                  type: object
                  properties:
                    requests:
                      description: What the container is sure to get.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                    limits:
                      description: The most that it may use.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                antiAffinity:
                  default: Preferred
                  description: "Keeps Pods on different nodes: where possible, within each shard, or all of them."
                  type: string
                  enum:
                    - Preferred
                    - RequiredInShard
                    - Required
                    - None
                affinity:
                  description: As in a Pod. A podAntiAffinity here replaces the preset.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector:
                  description: As in a Pod.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                tolerations:
                  description: As in a Pod.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                topologySpreadConstraints:
                  description: As in a Pod.
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                priorityClassName:
                  description: As in a Pod.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                serviceAccountName:
                  description: As in a Pod. Its token is not mounted.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                securityContext:
                  description: The Pods' security context. User and group 999 stay, unless it is empty or sets runAsUser or runAsNonRoot.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podLabels:
                  description: Labels for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                podAnnotations:
                  description: Annotations for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                exporter:
                  description: Serves metrics on port 9121 of each Pod.
                  type: object
                  required:
                    - image
                  properties:
                    image:
                      type: string
                      minLength: 1
                      maxLength: 512
                      description: An image of redis_exporter.
                    resources:
                      description: For the exporter's container.
                      type: object
                      properties:
                        requests:
                          description: What the container is sure to get.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                        limits:
                          description: The most that it may use.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                    securityContext:
                      description: For the exporter's container.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                auth:
                  description: The default user's password.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.enabled || !has(self.passwordSecrets)
                      message: "passwordSecrets needs enabled: true"
                  properties:
                    enabled:
                      default: true
                      description: If false, the default user has no password.
                      type: boolean
                    passwordSecrets:
                      description: Secrets with a key password, in place of a generated one. List two to rotate.
                      minItems: 1
                      maxItems: 2
                      type: array
                      items:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                tls:
                  description: TLS on every link. If empty, davit makes and renews a CA.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!(has(self.secretName) && has(self.issuerRef))"
                      message: give secretName or issuerRef, not both
                  properties:
                    secretName:
                      description: A Secret with tls.crt, tls.key and ca.crt.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    issuerRef:
                      description: A cert-manager issuer. davit writes the Certificate.
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The issuer's name.
                        kind:
                          default: Issuer
                          description: Issuer or ClusterIssuer.
                          type: string
                          maxLength: 63
                        group:
                          default: cert-manager.io
                          description: The issuer's API group.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                access:
                  description: How the servers are reached.
                  type: object
                  properties:
                    type:
                      default: ClusterIP
                      description: Other than ClusterIP, each Pod gets a Service and announces its address.
                      type: string
                      enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                    podServices:
                      description: With ClusterIP, whether each data server announces the IP of a Service of its own, which a certificate can name. Left out, status.podServices decides.
                      type: boolean
                    annotations:
                      description: Annotations for the Services.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    host:
                      description: With NodePort, the IP to announce in place of that of each Pod's node.
                      type: string
                      maxLength: 45
                      pattern: ^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)$
                    ipFamily:
                      description: The family of the Services, and of the Pod addresses that are used.
                      type: string
                      enum:
                        - IPv4
                        - IPv6
                connectionSecret:
                  description: Additions to the Secret <name>-connection.
                  type: object
                  properties:
                    labels:
                      description: Labels to add.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations to add, such as a mirror's.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                suspend:
                  default: false
                  description: If true, the Pods stop and their volumes stay.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
                config:
                  description: Server settings. They apply live where possible, and otherwise by a restart.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    x-kubernetes-preserve-unknown-fields: true
                modules:
                  description: Modules to load.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    required:
                      - path
                    properties:
                      path:
                        type: string
                        minLength: 1
                        maxLength: 512
                        description: The module's file in the image.
                      args:
                        description: Its arguments.
                        maxItems: 32
                        type: array
                        items:
                          type: string
                          maxLength: 1024
                storage:
                  description: A volume for each Pod. Without it, data is in memory only.
                  type: object
                  required:
                    - capacity
                  properties:
                    capacity:
                      x-kubernetes-int-or-string: true
                      anyOf:
                        - type: integer
                        - type: string
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                      maxLength: 32
                      description: The size of each Pod's volume. It can grow.
                    storageClassName:
                      description: The class of new volumes.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    retain:
                      default: true
                      description: If false, the volumes go with this object.
                      type: boolean
                backup:
                  description: Backups on a schedule. They need objectStore in davit's config file.
                  type: object
                  required:
                    - schedule
                  properties:
                    schedule:
                      type: string
                      maxLength: 128
                      description: "When to take a backup: five cron fields, or a name such as @daily, in UTC."
                    keepLast:
                      default: 7
                      description: How many good scheduled backups to keep.
                      type: integer
                      minimum: 1
                      maximum: 1000
                restoreFrom:
                  description: A backup to load, once, if the instance is empty. Clients wait until it is in.
                  type: object
                  required:
                    - backup
                  properties:
                    backup:
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                      description: Its name in this namespace. The ValkeyBackup need not exist.
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                nodes:
                  type: array
                  description: Each server.
                  items:
                    type: object
                    required:
                      - pod
                      - role
                    properties:
                      pod:
                        type: string
                        description: The Pod's name.
                      shard:
                        description: Its shard.
                        type: integer
                      role:
                        type: string
                        enum:
                          - primary
                          - replica
                          - sentinel
                          - none
                          - unknown
                        description: none if it has not joined, and unknown if it does not answer.
                      inSync:
                        description: Whether a replica's link is up.
                        type: boolean
                      id:
                        description: Its cluster node id, when it last answered.
                        type: string
                      version:
                        description: The server's version.
                        type: string
                      ip:
                        description: The Pod's IP.
                        type: string
                      announced:
                        description: Its address outside the Pod network.
                        type: string
                      nodeName:
                        description: The Kubernetes node that runs it.
                        type: string
                      problem:
                        description: Why its role is unknown.
                        type: string
                version:
                  type: string
                  description: The newest server version that has run.
                podServices:
                  type: boolean
                  description: True if it was made with a certificate that davit asks for, and gives clients IPs.
                image:
                  type: string
                  description: The image in use, which lags spec.image while that is checked.
                backupScheduledAt:
                  type: string
                  description: When the schedule last made a ValkeyBackup.
                restore:
                  type: object
                  required:
                    - backup
                    - phase
                  description: How far restoreFrom has got.
                  properties:
                    backup:
                      type: string
                      description: The backup's name.
                    phase:
                      type: string
                      enum:
                        - Loading
                        - Complete
                        - Refused
                      description: Refused if the instance had data of its own.
                    bytes:
                      description: How much of the backup is in.
                      type: integer
                    size:
                      description: How much it has.
                      type: integer
                    problem:
                      description: Why the last attempt ended.
                      type: object
                      required:
                        - state
                        - reason
                        - message
                      properties:
                        state:
                          type: string
                          enum:
                            - reconciling
                            - stalled
                          description: stalled if someone has to act.
                        reason:
                          type: string
                          description: One word for it.
                        message:
                          type: string
                          description: What is wrong.
                primary:
                  type: object
                  required:
                    - pod
                    - epoch
                    - since
                    - inSync
                  description: The primary. It is stored before any promotion.
                  properties:
                    pod:
                      type: string
                      description: The primary's Pod.
                    epoch:
                      type: integer
                      description: Rises with each change of primary.
                    since:
                      type: integer
                      description: When it became primary, in Unix seconds.
                    inSync:
                      type: array
                      description: The replicas that it last had in sync.
                      items:
                        type: string
                    next:
                      description: The chosen successor, until it has been promoted.
                      type: object
                      required:
                        - pod
                        - runId
                      properties:
                        pod:
                          type: string
                          description: Its Pod.
                        runId:
                          type: string
                          description: The server process that was chosen.
                policy:
                  type: string
                  enum:
                    - Sentinel
                    - davit
                  description: Who replaces a primary that has gone silent.
                externalSentinels:
                  type: object
                  required:
                    - addresses
                  description: The external Sentinels that monitor it.
                  properties:
                    addresses:
                      minItems: 1
                      maxItems: 9
                      type: array
                      description: Each Sentinel, as host:port.
                      items:
                        type: string
                        maxLength: 260
                        pattern: ^(\[[0-9a-fA-F:.]+\]|[a-zA-Z0-9][a-zA-Z0-9.-]*):[0-9]{1,5}$
                    username:
                      description: The user that davit logs in as.
                      type: string
                      maxLength: 128
                    passwordSecret:
                      description: A Secret with a key password.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 40 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must start with a letter and have at most 40 lower-case letters, digits and dashes
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeysentinels.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: ba98b020bd1260bb
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: ValkeySentinel
    plural: valkeysentinels
    singular: valkeysentinel
    shortNames:
      - vks
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Replicas
          type: integer
          jsonPath: .spec.replicas
        - name: Version
          type: string
          jsonPath: .status.version
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A group of Sentinels, which the ValkeyFailovers of its namespace can share.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - image
              x-kubernetes-validations:
                - rule: has(self.tls) == has(oldSelf.tls)
                  message: "tls cannot be added or removed: make a new instance"
              properties:
                replicas:
                  default: 3
                  description: The number of Sentinels, which is odd.
                  type: integer
                  minimum: 3
                  maximum: 9
                  x-kubernetes-validations:
                    - rule: self % 2 == 1
                      message: must be odd
                image:
                  type: string
                  minLength: 1
                  maxLength: 512
                  description: A Valkey image, or Redis 7.2. It needs sh.
                imagePullPolicy:
                  description: As in a Pod.
                  type: string
                  enum:
                    - Always
                    - IfNotPresent
                    - Never
                imagePullSecrets:
                  description: As in a Pod.
                  maxItems: 16
                  type: array
                  items:
                    type: object
                    required:
                      - name
                    properties:
                      name:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        description: The Secret's name.
                resources:
                  description: For each server. maxmemory is 70% of a memory limit.
                  type: object
                  properties:
                    requests:
                      description: What the container is sure to get.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                    limits:
                      description: The most that it may use.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        anyOf:
                          - type: integer
                          - type: string
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                        maxLength: 32
                antiAffinity:
                  default: Preferred
                  description: "Keeps Pods on different nodes: where possible, within each shard, or all of them."
                  type: string
                  enum:
                    - Preferred
                    - RequiredInShard
                    - Required
                    - None
                affinity:
                  description: As in a Pod. A podAntiAffinity here replaces the preset.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nodeSelector:
                  description: As in a Pod.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                tolerations:
                  description: As in a Pod.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                topologySpreadConstraints:
                  description: As in a Pod.
                  maxItems: 8
                  type: array
                  items:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                priorityClassName:
                  description: As in a Pod.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                serviceAccountName:
                  description: As in a Pod. Its token is not mounted.
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                securityContext:
                  description: The Pods' security context. User and group 999 stay, unless it is empty or sets runAsUser or runAsNonRoot.
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                podLabels:
                  description: Labels for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                podAnnotations:
                  description: Annotations for the Pods.
                  type: object
                  maxProperties: 128
                  additionalProperties:
                    type: string
                    maxLength: 65536
                exporter:
                  description: Serves metrics on port 9121 of each Pod.
                  type: object
                  required:
                    - image
                  properties:
                    image:
                      type: string
                      minLength: 1
                      maxLength: 512
                      description: An image of redis_exporter.
                    resources:
                      description: For the exporter's container.
                      type: object
                      properties:
                        requests:
                          description: What the container is sure to get.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                        limits:
                          description: The most that it may use.
                          type: object
                          maxProperties: 16
                          additionalProperties:
                            x-kubernetes-int-or-string: true
                            anyOf:
                              - type: integer
                              - type: string
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                            maxLength: 32
                    securityContext:
                      description: For the exporter's container.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                auth:
                  description: The default user's password.
                  type: object
                  x-kubernetes-validations:
                    - rule: self.enabled || !has(self.passwordSecrets)
                      message: "passwordSecrets needs enabled: true"
                  properties:
                    enabled:
                      default: true
                      description: If false, the default user has no password.
                      type: boolean
                    passwordSecrets:
                      description: Secrets with a key password, in place of a generated one. List two to rotate.
                      minItems: 1
                      maxItems: 2
                      type: array
                      items:
                        type: string
                        maxLength: 253
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                tls:
                  description: TLS on every link. If empty, davit makes and renews a CA.
                  type: object
                  x-kubernetes-validations:
                    - rule: "!(has(self.secretName) && has(self.issuerRef))"
                      message: give secretName or issuerRef, not both
                  properties:
                    secretName:
                      description: A Secret with tls.crt, tls.key and ca.crt.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    issuerRef:
                      description: A cert-manager issuer. davit writes the Certificate.
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The issuer's name.
                        kind:
                          default: Issuer
                          description: Issuer or ClusterIssuer.
                          type: string
                          maxLength: 63
                        group:
                          default: cert-manager.io
                          description: The issuer's API group.
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                access:
                  description: How the servers are reached.
                  type: object
                  properties:
                    type:
                      default: ClusterIP
                      description: Other than ClusterIP, each Pod gets a Service and announces its address.
                      type: string
                      enum:
                        - ClusterIP
                        - NodePort
                        - LoadBalancer
                    podServices:
                      description: With ClusterIP, whether each data server announces the IP of a Service of its own, which a certificate can name. Left out, status.podServices decides.
                      type: boolean
                    annotations:
                      description: Annotations for the Services.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    host:
                      description: With NodePort, the IP to announce in place of that of each Pod's node.
                      type: string
                      maxLength: 45
                      pattern: ^([0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9a-fA-F]*:[0-9a-fA-F:]+)$
                    ipFamily:
                      description: The family of the Services, and of the Pod addresses that are used.
                      type: string
                      enum:
                        - IPv4
                        - IPv6
                connectionSecret:
                  description: Additions to the Secret <name>-connection.
                  type: object
                  properties:
                    labels:
                      description: Labels to add.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations to add, such as a mirror's.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                suspend:
                  default: false
                  description: If true, the Pods stop and their volumes stay.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                nodes:
                  type: array
                  description: Each server.
                  items:
                    type: object
                    required:
                      - pod
                      - role
                    properties:
                      pod:
                        type: string
                        description: The Pod's name.
                      shard:
                        description: Its shard.
                        type: integer
                      role:
                        type: string
                        enum:
                          - primary
                          - replica
                          - sentinel
                          - none
                          - unknown
                        description: none if it has not joined, and unknown if it does not answer.
                      inSync:
                        description: Whether a replica's link is up.
                        type: boolean
                      id:
                        description: Its cluster node id, when it last answered.
                        type: string
                      version:
                        description: The server's version.
                        type: string
                      ip:
                        description: The Pod's IP.
                        type: string
                      announced:
                        description: Its address outside the Pod network.
                        type: string
                      nodeName:
                        description: The Kubernetes node that runs it.
                        type: string
                      problem:
                        description: Why its role is unknown.
                        type: string
                version:
                  type: string
                  description: The newest server version that has run.
                podServices:
                  type: boolean
                  description: True if it was made with a certificate that davit asks for, and gives clients IPs.
                image:
                  type: string
                  description: The image in use, which lags spec.image while that is checked.
                monitors:
                  type: array
                  description: What the Sentinels monitor.
                  items:
                    type: object
                    required:
                      - name
                      - primary
                      - sentinels
                    properties:
                      name:
                        type: string
                        description: The name that clients ask for.
                      primary:
                        type: string
                        description: The address of its primary.
                      sentinels:
                        type: integer
                        description: How many Sentinels monitor it.
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 49 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must start with a letter and have at most 49 lower-case letters, digits and dashes
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeyusers.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: b8d84d6cca52934c
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: ValkeyUser
    plural: valkeyusers
    singular: valkeyuser
    shortNames:
      - vku
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Instance
          type: string
          jsonPath: .spec.instance.name
        - name: Username
          type: string
          jsonPath: .spec.username
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: An ACL user on every server of a ValkeyCluster or ValkeyFailover.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - instance
                - username
                - rules
                - passwordSecrets
              properties:
                instance:
                  type: object
                  required:
                    - kind
                    - name
                  x-kubernetes-validations:
                    - rule: self == oldSelf
                      message: cannot be changed
                  description: The instance that gets the user.
                  properties:
                    kind:
                      type: string
                      enum:
                        - ValkeyCluster
                        - ValkeyFailover
                      description: The instance's kind.
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Its name, in this namespace.
                username:
                  type: string
                  maxLength: 128
                  pattern: ^[!-~]+$
                  x-kubernetes-validations:
                    - rule: self != 'default' && !self.startsWith('davit-')
                      message: default and names that start with davit- are system users
                  description: The name to log in with.
                rules:
                  type: string
                  maxLength: 8192
                  description: ACL rules, in order, such as ~app:* +@read.
                passwordSecrets:
                  minItems: 1
                  maxItems: 2
                  type: array
                  description: "Secrets with a key password. List two to rotate: both work, and the last is published."
                  items:
                    type: string
                    maxLength: 253
                    pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                connectionSecret:
                  description: Additions to the Secret <name>-connection.
                  type: object
                  properties:
                    labels:
                      description: Labels to add.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations to add, such as a mirror's.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
          x-kubernetes-validations:
            - rule: size(self.metadata.name) <= 63 && self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')
              message: metadata.name must start with a letter and have at most 63 lower-case letters, digits and dashes
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: valkeybackups.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 23e2ac01c5af9f34
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: ValkeyBackup
    plural: valkeybackups
    singular: valkeybackup
    shortNames:
      - vkb
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Instance
          type: string
          jsonPath: .status.source.name
        - name: Taken
          type: date
          jsonPath: .status.takenAt
        - name: Keys
          type: integer
          jsonPath: .status.keys
        - name: Bytes
          type: integer
          jsonPath: .status.bytes
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A copy of a cluster's or failover set's data, in the object store.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              x-kubernetes-validations:
                - rule: has(self.instance) == has(oldSelf.instance) && (!has(self.instance) || self.instance == oldSelf.instance)
                  message: "instance cannot change: make a new backup"
              properties:
                instance:
                  description: What to back up, in this namespace. Left out, the object stands for the stored backup of its name.
                  type: object
                  required:
                    - kind
                    - name
                  properties:
                    kind:
                      type: string
                      enum:
                        - ValkeyCluster
                        - ValkeyFailover
                      description: Its kind.
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Its name.
                retain:
                  default: true
                  description: If false, the stored backup is deleted with this object.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                id:
                  type: string
                  description: Names its folder in the store. It is set before a byte is stored.
                bytes:
                  type: integer
                  description: How much is stored, or has been so far.
                takenAt:
                  type: string
                  description: It has every write that was acknowledged before this time.
                keys:
                  type: integer
                  description: How many keys the servers had as it began.
                version:
                  type: string
                  description: The version of the servers that wrote it.
                source:
                  type: object
                  required:
                    - kind
                    - name
                    - uid
                    - spec
                  description: The instance that it was taken from.
                  properties:
                    kind:
                      type: string
                      enum:
                        - ValkeyCluster
                        - ValkeyFailover
                      description: Its kind.
                    name:
                      type: string
                      description: Its name.
                    uid:
                      type: string
                      description: Its UID.
                    spec:
                      type: object
                      description: The fields of its spec that the data needs.
                      x-kubernetes-preserve-unknown-fields: true
                pods:
                  type: array
                  description: The Pod that each shard was read from.
                  items:
                    type: string
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: stacks.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: cdd08e469acdbeee
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: Stack
    plural: stacks
    singular: stack
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Workloads
          type: string
          jsonPath: .status.readyWorkloads
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A graph of workloads with their values, files and volumes, started in order.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - workloads
              properties:
                workloads:
                  type: object
                  maxProperties: 1000
                  description: What to run, by id.
                  additionalProperties:
                    type: object
                    required:
                      - id
                      - artifact
                    properties:
                      id:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: The same as its key. It names the Deployment and the Service.
                      artifact:
                        type: object
                        required:
                          - kind
                          - image
                        description: What to run.
                        properties:
                          kind:
                            type: string
                            enum:
                              - image
                            description: Always image.
                          image:
                            type: string
                            maxLength: 512
                            pattern: ^\S+$
                            description: A prebuilt image, by tag or digest.
                      command:
                        description: Replaces the image's entry point.
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 65536
                      args:
                        description: Replaces the image's arguments.
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          maxLength: 65536
                      workingDirectory:
                        description: "Where its process starts. Default: the image's."
                        type: string
                        maxLength: 1024
                        pattern: ^\/
                      user:
                        description: "Whom it runs as. This user can write to its volumes. Default: the image's."
                        type: object
                        required:
                          - uid
                        properties:
                          uid:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                            description: The user's number.
                          gid:
                            description: The group's number.
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                      ports:
                        description: The ports that it serves, by name.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: object
                          required:
                            - port
                          properties:
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                              description: The port of the container and of its Service.
                            protocol:
                              description: Default tcp.
                              type: string
                              enum:
                                - tcp
                                - udp
                            publishedPort:
                              description: The exact outside port, for a public workload with one replica.
                              type: integer
                              minimum: 1
                              maximum: 65535
                            localPort:
                              description: "The port that `davit stack forward` opens for it. Default: the same number."
                              type: integer
                              minimum: 1
                              maximum: 65535
                      environment:
                        description: Environment variables, by name.
                        type: object
                        maxProperties: 512
                        additionalProperties:
                          type: object
                          properties:
                            kind:
                              type: string
                              enum:
                                - literal
                                - secret
                                - credential
                                - output
                                - template
                              description: Where the value comes from.
                            value:
                              type: string
                              maxLength: 1000000
                              description: The text itself. Nothing in it is expanded.
                            encode:
                              description: url percent-encodes the value, so that it is safe inside a URL.
                              type: string
                              enum:
                                - url
                            reference:
                              type: object
                              properties:
                                source:
                                  type: string
                                  enum:
                                    - secret-store
                                    - control-plane
                                  description: secret-store, or control-plane for a credential.
                                projectId:
                                  description: "Accepted and ignored: the namespace is the project."
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                environment:
                                  description: "Accepted and ignored: the namespace is the environment."
                                  type: string
                                  enum:
                                    - local
                                    - preview
                                    - production
                                ref:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The Secret's name.
                                key:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The key in that Secret.
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The credential. APP_KEYS is read from the Secret app-keys.
                              required:
                                - source
                              description: The Secret to read.
                            key:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The key in the credential's Secret.
                            resourceId:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A workload's id, service:<id> or valkey:<name>.
                            output:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                            segments:
                              minItems: 1
                              maxItems: 256
                              type: array
                              description: Joined in order, with nothing between.
                              items:
                                type: object
                                properties:
                                  kind:
                                    type: string
                                    enum:
                                      - literal
                                      - secret
                                      - credential
                                      - output
                                    description: Where the value comes from.
                                  value:
                                    type: string
                                    maxLength: 1000000
                                    description: The text itself. Nothing in it is expanded.
                                  encode:
                                    description: url percent-encodes the value, so that it is safe inside a URL.
                                    type: string
                                    enum:
                                      - url
                                  reference:
                                    type: object
                                    properties:
                                      source:
                                        type: string
                                        enum:
                                          - secret-store
                                          - control-plane
                                        description: secret-store, or control-plane for a credential.
                                      projectId:
                                        description: "Accepted and ignored: the namespace is the project."
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                      environment:
                                        description: "Accepted and ignored: the namespace is the environment."
                                        type: string
                                        enum:
                                          - local
                                          - preview
                                          - production
                                      ref:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The Secret's name.
                                      key:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The key in that Secret.
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The credential. APP_KEYS is read from the Secret app-keys.
                                    required:
                                      - source
                                    description: The Secret to read.
                                  key:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: The key in the credential's Secret.
                                  resourceId:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: A workload's id, service:<id> or valkey:<name>.
                                  output:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                                required:
                                  - kind
                                oneOf:
                                  - properties:
                                      kind:
                                        enum:
                                          - literal
                                    required:
                                      - kind
                                      - value
                                  - properties:
                                      kind:
                                        enum:
                                          - secret
                                    required:
                                      - kind
                                      - reference
                                  - properties:
                                      kind:
                                        enum:
                                          - credential
                                    required:
                                      - kind
                                      - reference
                                      - key
                                  - properties:
                                      kind:
                                        enum:
                                          - output
                                    required:
                                      - kind
                                      - resourceId
                                      - output
                          required:
                            - kind
                          oneOf:
                            - properties:
                                kind:
                                  enum:
                                    - literal
                              required:
                                - kind
                                - value
                            - properties:
                                kind:
                                  enum:
                                    - secret
                              required:
                                - kind
                                - reference
                            - properties:
                                kind:
                                  enum:
                                    - credential
                              required:
                                - kind
                                - reference
                                - key
                            - properties:
                                kind:
                                  enum:
                                    - output
                              required:
                                - kind
                                - resourceId
                                - output
                            - properties:
                                kind:
                                  enum:
                                    - template
                              required:
                                - kind
                                - segments
                      files:
                        description: Read-only files, by path.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: object
                          properties:
                            kind:
                              type: string
                              enum:
                                - literal
                                - secret
                                - credential
                                - output
                                - template
                              description: Where the value comes from.
                            value:
                              type: string
                              maxLength: 1000000
                              description: The text itself. Nothing in it is expanded.
                            encode:
                              description: url percent-encodes the value, so that it is safe inside a URL.
                              type: string
                              enum:
                                - url
                            reference:
                              type: object
                              properties:
                                source:
                                  type: string
                                  enum:
                                    - secret-store
                                    - control-plane
                                  description: secret-store, or control-plane for a credential.
                                projectId:
                                  description: "Accepted and ignored: the namespace is the project."
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                environment:
                                  description: "Accepted and ignored: the namespace is the environment."
                                  type: string
                                  enum:
                                    - local
                                    - preview
                                    - production
                                ref:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The Secret's name.
                                key:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The key in that Secret.
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The credential. APP_KEYS is read from the Secret app-keys.
                              required:
                                - source
                              description: The Secret to read.
                            key:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The key in the credential's Secret.
                            resourceId:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A workload's id, service:<id> or valkey:<name>.
                            output:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                            segments:
                              minItems: 1
                              maxItems: 256
                              type: array
                              description: Joined in order, with nothing between.
                              items:
                                type: object
                                properties:
                                  kind:
                                    type: string
                                    enum:
                                      - literal
                                      - secret
                                      - credential
                                      - output
                                    description: Where the value comes from.
                                  value:
                                    type: string
                                    maxLength: 1000000
                                    description: The text itself. Nothing in it is expanded.
                                  encode:
                                    description: url percent-encodes the value, so that it is safe inside a URL.
                                    type: string
                                    enum:
                                      - url
                                  reference:
                                    type: object
                                    properties:
                                      source:
                                        type: string
                                        enum:
                                          - secret-store
                                          - control-plane
                                        description: secret-store, or control-plane for a credential.
                                      projectId:
                                        description: "Accepted and ignored: the namespace is the project."
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                      environment:
                                        description: "Accepted and ignored: the namespace is the environment."
                                        type: string
                                        enum:
                                          - local
                                          - preview
                                          - production
                                      ref:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The Secret's name.
                                      key:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The key in that Secret.
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The credential. APP_KEYS is read from the Secret app-keys.
                                    required:
                                      - source
                                    description: The Secret to read.
                                  key:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: The key in the credential's Secret.
                                  resourceId:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: A workload's id, service:<id> or valkey:<name>.
                                  output:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                                required:
                                  - kind
                                oneOf:
                                  - properties:
                                      kind:
                                        enum:
                                          - literal
                                    required:
                                      - kind
                                      - value
                                  - properties:
                                      kind:
                                        enum:
                                          - secret
                                    required:
                                      - kind
                                      - reference
                                  - properties:
                                      kind:
                                        enum:
                                          - credential
                                    required:
                                      - kind
                                      - reference
                                      - key
                                  - properties:
                                      kind:
                                        enum:
                                          - output
                                    required:
                                      - kind
                                      - resourceId
                                      - output
                          required:
                            - kind
                          oneOf:
                            - properties:
                                kind:
                                  enum:
                                    - literal
                              required:
                                - kind
                                - value
                            - properties:
                                kind:
                                  enum:
                                    - secret
                              required:
                                - kind
                                - reference
                            - properties:
                                kind:
                                  enum:
                                    - credential
                              required:
                                - kind
                                - reference
                                - key
                            - properties:
                                kind:
                                  enum:
                                    - output
                              required:
                                - kind
                                - resourceId
                                - output
                            - properties:
                                kind:
                                  enum:
                                    - template
                              required:
                                - kind
                                - segments
                      fileModes:
                        description: Modes of its files, by path. Default 0644, or 0755 for the one that is its command.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: string
                          pattern: ^0?[0-7]{3}$
                      health:
                        type: object
                        properties:
                          kind:
                            type: string
                            enum:
                              - http
                              - tcp
                              - command
                            description: How to check.
                          port:
                            type: integer
                            minimum: 1
                            maximum: 65535
                            description: The port to check. It need not be among the ports.
                          path:
                            type: string
                            maxLength: 2048
                            pattern: ^\/
                            description: The path to GET.
                          intervalSeconds:
                            description: The time between checks. Default 10.
                            type: integer
                            minimum: 1
                            maximum: 86400
                          timeoutSeconds:
                            description: How long a check may take. Default 1.
                            type: integer
                            minimum: 1
                            maximum: 86400
                          failureThreshold:
                            description: Failures in a row that make a Pod unready. Default 3. Three times as many restart it.
                            type: integer
                            minimum: 1
                            maximum: 10000
                          restart:
                            description: If false, failing the check never restarts a Pod. Default true.
                            type: boolean
                          command:
                            minItems: 1
                            maxItems: 256
                            type: array
                            description: Run in the container; exit code 0 is healthy.
                            items:
                              type: string
                              maxLength: 65536
                        required:
                          - kind
                        oneOf:
                          - properties:
                              kind:
                                enum:
                                  - http
                            required:
                              - kind
                              - port
                              - path
                          - properties:
                              kind:
                                enum:
                                  - tcp
                            required:
                              - kind
                              - port
                          - properties:
                              kind:
                                enum:
                                  - command
                            required:
                              - kind
                              - command
                        description: Decides when it is ready. Without it, running is ready.
                      resources:
                        description: CPU and memory for each replica.
                        type: object
                        properties:
                          cpuMillis:
                            description: CPU to reserve, in thousandths of a core.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryMiB:
                            description: Memory to reserve.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          cpuLimitMillis:
                            description: "CPU beyond which it is throttled. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryLimitMiB:
                            description: "Memory beyond which it is killed. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                      persistence:
                        description: Volumes, by id.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          type: object
                          required:
                            - id
                            - mountPath
                            - sizeGiB
                            - retention
                          properties:
                            id:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The same as its key.
                            mountPath:
                              type: string
                              maxLength: 1024
                              description: Where it is mounted.
                            sizeGiB:
                              type: integer
                              minimum: 1
                              maximum: 1000000
                              description: Its size. A volume can grow but not shrink.
                            seed:
                              description: image fills a new, empty volume with what the image has at mountPath.
                              type: string
                              enum:
                                - image
                            retention:
                              type: string
                              enum:
                                - retain
                                - delete-on-destroy
                              description: Whether the volume is kept or deleted when its owner is deleted.
                      exposure:
                        description: public makes it reachable from outside the cluster. Default internal.
                        type: string
                        enum:
                          - internal
                          - public
                      replicas:
                        description: Default 1. 0 stops it and keeps its data.
                        type: integer
                        minimum: 0
                        maximum: 1000
                      dependsOn:
                        description: The workloads that must be ready before it starts.
                        type: object
                        maxProperties: 1000
                        additionalProperties:
                          type: boolean
                          enum:
                            - true
                      job:
                        description: Makes it run once for each version of it. It is ready when it has succeeded.
                        type: object
                        properties:
                          retries:
                            description: Runs after a failure. Default 0.
                            type: integer
                            minimum: 0
                            maximum: 100
                      expand:
                        description: Variables whose values stand in for items of command and args that are just $(NAME).
                        maxItems: 512
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 253
                      startsAfter:
                        description: The workloads that must have started, ready or not, before it starts.
                        type: object
                        maxProperties: 1000
                        additionalProperties:
                          type: boolean
                          enum:
                            - true
                      hostnames:
                        description: Names that lead straight to its Pods, on any port, ready or not.
                        maxItems: 16
                        type: array
                        items:
                          type: string
                          pattern: ^\D
                          maxLength: 63
                      mounts:
                        description: The stack's volumes, and scratch folders that last as long as a Pod, by path.
                        type: object
                        maxProperties: 128
                        additionalProperties:
                          type: object
                          properties:
                            volume:
                              description: "One of the stack's volumes. Default: a scratch folder."
                              type: string
                              minLength: 1
                              maxLength: 253
                            medium:
                              description: memory keeps a scratch folder in memory.
                              type: string
                              enum:
                                - memory
                            readOnly:
                              description: Default false.
                              type: boolean
                            seed:
                              description: While the volume is empty, image fills it from the image, and empty lets any user write.
                              type: string
                              enum:
                                - image
                                - empty
                      securityContext:
                        description: Its container's security context, over podDefaults.containerSecurityContext.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      terminationGracePeriodSeconds:
                        description: "How long its Pods may take to stop. Default: as in podDefaults."
                        type: integer
                        minimum: 0
                        maximum: 86400
                volumes:
                  description: Volumes that workloads mount, and may share, by id.
                  type: object
                  maxProperties: 256
                  additionalProperties:
                    type: object
                    required:
                      - sizeGiB
                      - retention
                    properties:
                      sizeGiB:
                        type: integer
                        minimum: 1
                        maximum: 1000000
                        description: Its size. A volume can grow but not shrink.
                      retention:
                        type: string
                        enum:
                          - retain
                          - delete-on-destroy
                        description: Whether the volume is kept or deleted when its owner is deleted.
                podDefaults:
                  description: Settings for every Pod.
                  type: object
                  properties:
                    securityContext:
                      description: The Pods' security context. With runAsNonRoot, they meet the restricted level.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      description: The containers' security context.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imagePullSecrets:
                      description: For private registries.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: A Secret of registry credentials.
                    labels:
                      description: Labels for the Pods. davit's own outrank them.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations for the Pods.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    affinity:
                      description: As in a Pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologySpreadConstraints:
                      description: As in a Pod.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    priorityClassName:
                      description: As in a Pod.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    nodeSelector:
                      description: Labels that a node must have.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    tolerations:
                      description: Taints that the Pods tolerate.
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    terminationGracePeriodSeconds:
                      description: How long a Pod may take to stop. Default 30.
                      type: integer
                      minimum: 0
                      maximum: 86400
                    seedShellImage:
                      description: An image with a static /bin/busybox, lent to seed from images that have no shell.
                      type: string
                      maxLength: 512
                      pattern: ^\S+$
                storageClassName:
                  description: "For new volumes. Default: the cluster's."
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                networking:
                  description: How public workloads are reached.
                  type: object
                  properties:
                    domain:
                      description: Gives each public workload the host <id>.<domain>.
                      type: string
                      maxLength: 189
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    gateway:
                      description: Serve the hosts with HTTPRoutes on this Gateway, rather than with Ingresses.
                      type: object
                      required:
                        - name
                      properties:
                        name:
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                          description: The Gateway's name.
                        namespace:
                          description: "Default: the stack's."
                          type: string
                          maxLength: 63
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        sectionName:
                          description: "One listener. Default: all that match."
                          type: string
                          maxLength: 253
                          pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    ingressClassName:
                      description: "Default: the cluster's default class."
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    tlsSecretName:
                      description: The Ingresses' certificate.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    scheme:
                      description: "Of the endpoint output. Default: https with tlsSecretName, otherwise http."
                      type: string
                      enum:
                        - http
                        - https
                    publishWith:
                      description: "What opens a publishedPort: a load balancer (the default), or the Pod's node."
                      type: string
                      enum:
                        - loadBalancer
                        - hostPort
                suspend:
                  default: false
                  description: If true, every workload is stopped, dependents first. All data is kept.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                readyWorkloads:
                  type: string
                  description: How many workloads are ready, out of all.
                workloads:
                  type: array
                  description: Each workload, in start order.
                  items:
                    type: object
                    required:
                      - id
                      - state
                      - replicas
                    properties:
                      id:
                        type: string
                        description: The workload.
                      state:
                        type: string
                        enum:
                          - Waiting
                          - Starting
                          - Ready
                          - Failed
                          - Stopping
                          - Stopped
                        description: How it is doing.
                      reason:
                        description: Why, in one word.
                        type: string
                      message:
                        description: Why, and what to do about it.
                        type: string
                      replicas:
                        type: string
                        description: Ready Pods of the current version, out of those wanted.
                      outputs:
                        description: Its addresses.
                        type: object
                        additionalProperties:
                          type: string
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspaceclasses.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 717bc6b3d1777477
spec:
  group: davit.dev
  scope: Cluster
  names:
    kind: WorkspaceClass
    plural: workspaceclasses
    singular: workspaceclass
    shortNames:
      - wsc
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: What a kind of workspace runs, and which of its ports get addresses.
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              properties:
                description:
                  description: For people.
                  type: string
                  maxLength: 1024
                workloads:
                  description: As in a Stack. Leave it out to route to Services that something else installs.
                  type: object
                  maxProperties: 1000
                  additionalProperties:
                    type: object
                    required:
                      - id
                      - artifact
                    properties:
                      id:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: The same as its key. It names the Deployment and the Service.
                      artifact:
                        type: object
                        required:
                          - kind
                          - image
                        description: What to run.
                        properties:
                          kind:
                            type: string
                            enum:
                              - image
                            description: Always image.
                          image:
                            type: string
                            maxLength: 512
                            pattern: ^\S+$
                            description: A prebuilt image, by tag or digest.
                      command:
                        description: Replaces the image's entry point.
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          minLength: 1
                          maxLength: 65536
                      args:
                        description: Replaces the image's arguments.
                        maxItems: 256
                        type: array
                        items:
                          type: string
                          maxLength: 65536
                      workingDirectory:
                        description: "Where its process starts. Default: the image's."
                        type: string
                        maxLength: 1024
                        pattern: ^\/
                      user:
                        description: "Whom it runs as. This user can write to its volumes. Default: the image's."
                        type: object
                        required:
                          - uid
                        properties:
                          uid:
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                            description: The user's number.
                          gid:
                            description: The group's number.
                            type: integer
                            minimum: 0
                            maximum: 2147483647
                      ports:
                        description: The ports that it serves, by name.
                        type: object
                        maxProperties: 64
                        additionalProperties:
                          type: object
                          required:
                            - port
                          properties:
                            port:
                              type: integer
                              minimum: 1
                              maximum: 65535
                              description: The port of the container and of its Service.
                            protocol:
                              description: Default tcp.
                              type: string
                              enum:
                                - tcp
                                - udp
                            publishedPort:
                              description: The exact outside port, for a public workload with one replica.
                              type: integer
                              minimum: 1
                              maximum: 65535
                            localPort:
                              description: "The port that `davit stack forward` opens for it. Default: the same number."
                              type: integer
                              minimum: 1
                              maximum: 65535
                      environment:
                        description: Environment variables, by name.
                        type: object
                        maxProperties: 512
                        additionalProperties:
                          type: object
                          properties:
                            kind:
                              type: string
                              enum:
                                - literal
                                - secret
                                - credential
                                - output
                                - template
                              description: Where the value comes from.
                            value:
                              type: string
                              maxLength: 1000000
                              description: The text itself. Nothing in it is expanded.
                            encode:
                              description: url percent-encodes the value, so that it is safe inside a URL.
                              type: string
                              enum:
                                - url
                            reference:
                              type: object
                              properties:
                                source:
                                  type: string
                                  enum:
                                    - secret-store
                                    - control-plane
                                  description: secret-store, or control-plane for a credential.
                                projectId:
                                  description: "Accepted and ignored: the namespace is the project."
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                environment:
                                  description: "Accepted and ignored: the namespace is the environment."
                                  type: string
                                  enum:
                                    - local
                                    - preview
                                    - production
                                ref:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The Secret's name.
                                key:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The key in that Secret.
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The credential. APP_KEYS is read from the Secret app-keys.
                              required:
                                - source
                              description: The Secret to read.
                            key:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The key in the credential's Secret.
                            resourceId:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A workload's id, service:<id> or valkey:<name>.
                            output:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                            segments:
                              minItems: 1
                              maxItems: 256
                              type: array
                              description: Joined in order, with nothing between.
                              items:
                                type: object
                                properties:
                                  kind:
                                    type: string
                                    enum:
                                      - literal
                                      - secret
                                      - credential
                                      - output
                                    description: Where the value comes from.
                                  value:
                                    type: string
                                    maxLength: 1000000
                                    description: The text itself. Nothing in it is expanded.
                                  encode:
                                    description: url percent-encodes the value, so that it is safe inside a URL.
                                    type: string
                                    enum:
                                      - url
                                  reference:
                                    type: object
                                    properties:
                                      source:
                                        type: string
                                        enum:
                                          - secret-store
                                          - control-plane
                                        description: secret-store, or control-plane for a credential.
                                      projectId:
                                        description: "Accepted and ignored: the namespace is the project."
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                      environment:
                                        description: "Accepted and ignored: the namespace is the environment."
                                        type: string
                                        enum:
                                          - local
                                          - preview
                                          - production
                                      ref:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The Secret's name.
                                      key:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The key in that Secret.
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The credential. APP_KEYS is read from the Secret app-keys.
                                    required:
                                      - source
                                    description: The Secret to read.
                                  key:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: The key in the credential's Secret.
                                  resourceId:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: A workload's id, service:<id> or valkey:<name>.
                                  output:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                                required:
                                  - kind
                                oneOf:
                                  - properties:
                                      kind:
                                        enum:
                                          - literal
                                    required:
                                      - kind
                                      - value
                                  - properties:
                                      kind:
                                        enum:
                                          - secret
                                    required:
                                      - kind
                                      - reference
                                  - properties:
                                      kind:
                                        enum:
                                          - credential
                                    required:
                                      - kind
                                      - reference
                                      - key
                                  - properties:
                                      kind:
                                        enum:
                                          - output
                                    required:
                                      - kind
                                      - resourceId
                                      - output
                          required:
                            - kind
                          oneOf:
                            - properties:
                                kind:
                                  enum:
                                    - literal
                              required:
                                - kind
                                - value
                            - properties:
                                kind:
                                  enum:
                                    - secret
                              required:
                                - kind
                                - reference
                            - properties:
                                kind:
                                  enum:
                                    - credential
                              required:
                                - kind
                                - reference
                                - key
                            - properties:
                                kind:
                                  enum:
                                    - output
                              required:
                                - kind
                                - resourceId
                                - output
                            - properties:
                                kind:
                                  enum:
                                    - template
                              required:
                                - kind
                                - segments
                      files:
                        description: Read-only files, by path.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: object
                          properties:
                            kind:
                              type: string
                              enum:
                                - literal
                                - secret
                                - credential
                                - output
                                - template
                              description: Where the value comes from.
                            value:
                              type: string
                              maxLength: 1000000
                              description: The text itself. Nothing in it is expanded.
                            encode:
                              description: url percent-encodes the value, so that it is safe inside a URL.
                              type: string
                              enum:
                                - url
                            reference:
                              type: object
                              properties:
                                source:
                                  type: string
                                  enum:
                                    - secret-store
                                    - control-plane
                                  description: secret-store, or control-plane for a credential.
                                projectId:
                                  description: "Accepted and ignored: the namespace is the project."
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                environment:
                                  description: "Accepted and ignored: the namespace is the environment."
                                  type: string
                                  enum:
                                    - local
                                    - preview
                                    - production
                                ref:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The Secret's name.
                                key:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The key in that Secret.
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The credential. APP_KEYS is read from the Secret app-keys.
                              required:
                                - source
                              description: The Secret to read.
                            key:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The key in the credential's Secret.
                            resourceId:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A workload's id, service:<id> or valkey:<name>.
                            output:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                            segments:
                              minItems: 1
                              maxItems: 256
                              type: array
                              description: Joined in order, with nothing between.
                              items:
                                type: object
                                properties:
                                  kind:
                                    type: string
                                    enum:
                                      - literal
                                      - secret
                                      - credential
                                      - output
                                    description: Where the value comes from.
                                  value:
                                    type: string
                                    maxLength: 1000000
                                    description: The text itself. Nothing in it is expanded.
                                  encode:
                                    description: url percent-encodes the value, so that it is safe inside a URL.
                                    type: string
                                    enum:
                                      - url
                                  reference:
                                    type: object
                                    properties:
                                      source:
                                        type: string
                                        enum:
                                          - secret-store
                                          - control-plane
                                        description: secret-store, or control-plane for a credential.
                                      projectId:
                                        description: "Accepted and ignored: the namespace is the project."
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                      environment:
                                        description: "Accepted and ignored: the namespace is the environment."
                                        type: string
                                        enum:
                                          - local
                                          - preview
                                          - production
                                      ref:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The Secret's name.
                                      key:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The key in that Secret.
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The credential. APP_KEYS is read from the Secret app-keys.
                                    required:
                                      - source
                                    description: The Secret to read.
                                  key:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: The key in the credential's Secret.
                                  resourceId:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: A workload's id, service:<id> or valkey:<name>.
                                  output:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                                required:
                                  - kind
                                oneOf:
                                  - properties:
                                      kind:
                                        enum:
                                          - literal
                                    required:
                                      - kind
                                      - value
                                  - properties:
                                      kind:
                                        enum:
                                          - secret
                                    required:
                                      - kind
                                      - reference
                                  - properties:
                                      kind:
                                        enum:
                                          - credential
                                    required:
                                      - kind
                                      - reference
                                      - key
                                  - properties:
                                      kind:
                                        enum:
                                          - output
                                    required:
                                      - kind
                                      - resourceId
                                      - output
                          required:
                            - kind
                          oneOf:
                            - properties:
                                kind:
                                  enum:
                                    - literal
                              required:
                                - kind
                                - value
                            - properties:
                                kind:
                                  enum:
                                    - secret
                              required:
                                - kind
                                - reference
                            - properties:
                                kind:
                                  enum:
                                    - credential
                              required:
                                - kind
                                - reference
                                - key
                            - properties:
                                kind:
                                  enum:
                                    - output
                              required:
                                - kind
                                - resourceId
                                - output
                            - properties:
                                kind:
                                  enum:
                                    - template
                              required:
                                - kind
                                - segments
                      fileModes:
                        description: Modes of its files, by path. Default 0644, or 0755 for the one that is its command.
                        type: object
                        maxProperties: 256
                        additionalProperties:
                          type: string
                          pattern: ^0?[0-7]{3}$
                      health:
                        type: object
                        properties:
                          kind:
                            type: string
                            enum:
                              - http
                              - tcp
                              - command
                            description: How to check.
                          port:
                            type: integer
                            minimum: 1
                            maximum: 65535
                            description: The port to check. It need not be among the ports.
                          path:
                            type: string
                            maxLength: 2048
                            pattern: ^\/
                            description: The path to GET.
                          intervalSeconds:
                            description: The time between checks. Default 10.
                            type: integer
                            minimum: 1
                            maximum: 86400
                          timeoutSeconds:
                            description: How long a check may take. Default 1.
                            type: integer
                            minimum: 1
                            maximum: 86400
                          failureThreshold:
                            description: Failures in a row that make a Pod unready. Default 3. Three times as many restart it.
                            type: integer
                            minimum: 1
                            maximum: 10000
                          restart:
                            description: If false, failing the check never restarts a Pod. Default true.
                            type: boolean
                          command:
                            minItems: 1
                            maxItems: 256
                            type: array
                            description: Run in the container; exit code 0 is healthy.
                            items:
                              type: string
                              maxLength: 65536
                        required:
                          - kind
                        oneOf:
                          - properties:
                              kind:
                                enum:
                                  - http
                            required:
                              - kind
                              - port
                              - path
                          - properties:
                              kind:
                                enum:
                                  - tcp
                            required:
                              - kind
                              - port
                          - properties:
                              kind:
                                enum:
                                  - command
                            required:
                              - kind
                              - command
                        description: Decides when it is ready. Without it, running is ready.
                      resources:
                        description: CPU and memory for each replica.
                        type: object
                        properties:
                          cpuMillis:
                            description: CPU to reserve, in thousandths of a core.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryMiB:
                            description: Memory to reserve.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          cpuLimitMillis:
                            description: "CPU beyond which it is throttled. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryLimitMiB:
                            description: "Memory beyond which it is killed. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                      persistence:
                        description: Volumes, by id.
                        type: object
                        maxProperties: 16
                        additionalProperties:
                          type: object
                          required:
                            - id
                            - mountPath
                            - sizeGiB
                            - retention
                          properties:
                            id:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The same as its key.
                            mountPath:
                              type: string
                              maxLength: 1024
                              description: Where it is mounted.
                            sizeGiB:
                              type: integer
                              minimum: 1
                              maximum: 1000000
                              description: Its size. A volume can grow but not shrink.
                            seed:
                              description: image fills a new, empty volume with what the image has at mountPath.
                              type: string
                              enum:
                                - image
                            retention:
                              type: string
                              enum:
                                - retain
                                - delete-on-destroy
                              description: Whether the volume is kept or deleted when its owner is deleted.
                      exposure:
                        description: public makes it reachable from outside the cluster. Default internal.
                        type: string
                        enum:
                          - internal
                          - public
                      replicas:
                        description: Default 1. 0 stops it and keeps its data.
                        type: integer
                        minimum: 0
                        maximum: 1000
                      dependsOn:
                        description: The workloads that must be ready before it starts.
                        type: object
                        maxProperties: 1000
                        additionalProperties:
                          type: boolean
                          enum:
                            - true
                podDefaults:
                  description: Settings for every Pod.
                  type: object
                  properties:
                    securityContext:
                      description: The Pods' security context. With runAsNonRoot, they meet the restricted level.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    containerSecurityContext:
                      description: The containers' security context.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    imagePullSecrets:
                      description: For private registries.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        required:
                          - name
                        properties:
                          name:
                            type: string
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            description: A Secret of registry credentials.
                    labels:
                      description: Labels for the Pods. davit's own outrank them.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    annotations:
                      description: Annotations for the Pods.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    affinity:
                      description: As in a Pod.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    topologySpreadConstraints:
                      description: As in a Pod.
                      maxItems: 16
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    priorityClassName:
                      description: As in a Pod.
                      type: string
                      maxLength: 253
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                    nodeSelector:
                      description: Labels that a node must have.
                      type: object
                      maxProperties: 128
                      additionalProperties:
                        type: string
                        maxLength: 65536
                    tolerations:
                      description: Taints that the Pods tolerate.
                      maxItems: 64
                      type: array
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    terminationGracePeriodSeconds:
                      description: How long a Pod may take to stop. Default 30.
                      type: integer
                      minimum: 0
                      maximum: 86400
                    seedShellImage:
                      description: An image with a static /bin/busybox, lent to seed from images that have no shell.
                      type: string
                      maxLength: 512
                      pattern: ^\S+$
                storageClassName:
                  description: "For new volumes. Default: the cluster's."
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                extendedResources:
                  description: "GPUs and the like for each replica, by workload id: app: {nvidia.com/gpu: 1}."
                  type: object
                  maxProperties: 1000
                  additionalProperties:
                    type: object
                    maxProperties: 16
                    additionalProperties:
                      type: integer
                      minimum: 1
                      maximum: 1000000
                quota:
                  description: The most that one workspace may use, as in a ResourceQuota's spec.hard.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    x-kubernetes-int-or-string: true
                    anyOf:
                      - type: integer
                      - type: string
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE])?$
                    maxLength: 32
                maxPerNamespace:
                  description: "How many workspaces of this class one namespace may have. Default: any number."
                  type: integer
                  minimum: 0
                  maximum: 100000
                updatePolicy:
                  description: When an edit reaches the Pods of a running workspace. Default Immediate.
                  type: string
                  enum:
                    - Immediate
                    - OnNextStart
                accessEndpoints:
                  default: []
                  description: What each workspace gets an address for.
                  maxItems: 32
                  type: array
                  items:
                    type: object
                    required:
                      - name
                      - protocol
                      - port
                    properties:
                      name:
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                        description: Unique in the class.
                      protocol:
                        type: string
                        enum:
                          - HTTP
                          - TCP
                          - SSH
                        description: HTTP gets a host name; TCP and SSH get a port.
                      port:
                        type: integer
                        minimum: 1
                        maximum: 65535
                        description: The Service's port.
                      serviceName:
                        description: "A Service in the workspace's namespace. Default: the endpoint's name."
                        type: string
                        maxLength: 63
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description:
                        description: For people.
                        type: string
                        maxLength: 1024
                      filters:
                        description: HTTPRoute filters, such as one that sets a header.
                        maxItems: 16
                        type: array
                        items:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                login:
                  description: "If true, only a workspace's owners can open its HTTP endpoints. Default: anyone."
                  type: boolean
                idleTimeout:
                  description: Stops a workspace that is unused for this long. Needs login, and only HTTP endpoints.
                  type: string
                  maxLength: 32
                  pattern: ^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$
                allowedNamespaces:
                  description: "The namespaces that may use the class; * matches any text. Default: all."
                  maxItems: 256
                  type: array
                  items:
                    type: string
                    minLength: 1
                    maxLength: 253
                allowedOverrides:
                  description: "What a workspace may change. Default: nothing."
                  type: object
                  properties:
                    resources:
                      description: If present, a workspace may set its workloads' resources.
                      type: object
                      properties:
                        maxCpuMillis:
                          description: The most CPU for one workload.
                          type: integer
                          minimum: 1
                        maxMemoryMiB:
                          description: The most memory for one workload.
                          type: integer
                          minimum: 1
                    environment:
                      description: The variables that a workspace may set; * matches any text.
                      maxItems: 256
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 253
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: workspacedeployments.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 84ac0a5bc04922d1
spec:
  group: davit.dev
  scope: Namespaced
  names:
    kind: WorkspaceDeployment
    plural: workspacedeployments
    singular: workspacedeployment
    shortNames:
      - wsd
    categories:
      - davit
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Class
          type: string
          jsonPath: .spec.workspaceClassRef
        - name: Cluster
          type: string
          jsonPath: .spec.clusterRef.name
          priority: 1
        - name: URL
          type: string
          jsonPath: .status.access[0].url
        - name: Status
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: "One workspace: a class's workloads in the namespace ws-<name>, with addresses."
          required:
            - spec
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              description: What is wanted.
              type: object
              required:
                - workspaceClassRef
              x-kubernetes-validations:
                - rule: has(self.clusterRef) == has(oldSelf.clusterRef) && (!has(self.clusterRef) || self.clusterRef.name == oldSelf.clusterRef.name)
                  message: clusterRef cannot be changed, because volumes do not move; create another workspace
              properties:
                workspaceClassRef:
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  description: The WorkspaceClass.
                clusterRef:
                  description: "The cluster to run on. Default: davit's own. It cannot be changed."
                  type: object
                  required:
                    - name
                  properties:
                    name:
                      type: string
                      maxLength: 63
                      pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?$
                      description: Reads the Secret <name>-kubeconfig in this namespace.
                overrides:
                  description: Changes to the class's workloads, by id, as far as the class allows.
                  type: object
                  maxProperties: 1000
                  additionalProperties:
                    type: object
                    properties:
                      resources:
                        description: Replaces the class's figures, one by one.
                        type: object
                        properties:
                          cpuMillis:
                            description: CPU to reserve, in thousandths of a core.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryMiB:
                            description: Memory to reserve.
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          cpuLimitMillis:
                            description: "CPU beyond which it is throttled. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                          memoryLimitMiB:
                            description: "Memory beyond which it is killed. Default: none."
                            type: integer
                            minimum: 1
                            maximum: 100000000
                      environment:
                        description: Adds variables, or replaces the class's.
                        type: object
                        maxProperties: 512
                        additionalProperties:
                          type: object
                          properties:
                            kind:
                              type: string
                              enum:
                                - literal
                                - secret
                                - credential
                                - output
                                - template
                              description: Where the value comes from.
                            value:
                              type: string
                              maxLength: 1000000
                              description: The text itself. Nothing in it is expanded.
                            encode:
                              description: url percent-encodes the value, so that it is safe inside a URL.
                              type: string
                              enum:
                                - url
                            reference:
                              type: object
                              properties:
                                source:
                                  type: string
                                  enum:
                                    - secret-store
                                    - control-plane
                                  description: secret-store, or control-plane for a credential.
                                projectId:
                                  description: "Accepted and ignored: the namespace is the project."
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                environment:
                                  description: "Accepted and ignored: the namespace is the environment."
                                  type: string
                                  enum:
                                    - local
                                    - preview
                                    - production
                                ref:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The Secret's name.
                                key:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The key in that Secret.
                                name:
                                  type: string
                                  minLength: 1
                                  maxLength: 253
                                  description: The credential. APP_KEYS is read from the Secret app-keys.
                              required:
                                - source
                              description: The Secret to read.
                            key:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: The key in the credential's Secret.
                            resourceId:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: A workload's id, service:<id> or valkey:<name>.
                            output:
                              type: string
                              minLength: 1
                              maxLength: 253
                              description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                            segments:
                              minItems: 1
                              maxItems: 256
                              type: array
                              description: Joined in order, with nothing between.
                              items:
                                type: object
                                properties:
                                  kind:
                                    type: string
                                    enum:
                                      - literal
                                      - secret
                                      - credential
                                      - output
                                    description: Where the value comes from.
                                  value:
                                    type: string
                                    maxLength: 1000000
                                    description: The text itself. Nothing in it is expanded.
                                  encode:
                                    description: url percent-encodes the value, so that it is safe inside a URL.
                                    type: string
                                    enum:
                                      - url
                                  reference:
                                    type: object
                                    properties:
                                      source:
                                        type: string
                                        enum:
                                          - secret-store
                                          - control-plane
                                        description: secret-store, or control-plane for a credential.
                                      projectId:
                                        description: "Accepted and ignored: the namespace is the project."
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                      environment:
                                        description: "Accepted and ignored: the namespace is the environment."
                                        type: string
                                        enum:
                                          - local
                                          - preview
                                          - production
                                      ref:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The Secret's name.
                                      key:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The key in that Secret.
                                      name:
                                        type: string
                                        minLength: 1
                                        maxLength: 253
                                        description: The credential. APP_KEYS is read from the Secret app-keys.
                                    required:
                                      - source
                                    description: The Secret to read.
                                  key:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: The key in the credential's Secret.
                                  resourceId:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: A workload's id, service:<id> or valkey:<name>.
                                  output:
                                    type: string
                                    minLength: 1
                                    maxLength: 253
                                    description: "Of a workload: host, port, ports.<name> or endpoint. Of a Valkey: a key of its connection Secret."
                                required:
                                  - kind
                                oneOf:
                                  - properties:
                                      kind:
                                        enum:
                                          - literal
                                    required:
                                      - kind
                                      - value
                                  - properties:
                                      kind:
                                        enum:
                                          - secret
                                    required:
                                      - kind
                                      - reference
                                  - properties:
                                      kind:
                                        enum:
                                          - credential
                                    required:
                                      - kind
                                      - reference
                                      - key
                                  - properties:
                                      kind:
                                        enum:
                                          - output
                                    required:
                                      - kind
                                      - resourceId
                                      - output
                          required:
                            - kind
                          oneOf:
                            - properties:
                                kind:
                                  enum:
                                    - literal
                              required:
                                - kind
                                - value
                            - properties:
                                kind:
                                  enum:
                                    - secret
                              required:
                                - kind
                                - reference
                            - properties:
                                kind:
                                  enum:
                                    - credential
                              required:
                                - kind
                                - reference
                                - key
                            - properties:
                                kind:
                                  enum:
                                    - output
                              required:
                                - kind
                                - resourceId
                                - output
                            - properties:
                                kind:
                                  enum:
                                    - template
                              required:
                                - kind
                                - segments
                owners:
                  description: "Who may log in, if the class has a login. Default: nobody."
                  maxItems: 64
                  type: array
                  items:
                    type: object
                    required:
                      - kind
                      - name
                    properties:
                      kind:
                        type: string
                        enum:
                          - User
                          - Group
                        description: One user, or all who are in a group.
                      name:
                        type: string
                        minLength: 1
                        maxLength: 253
                        description: As the provider gives it, or with none, Kubernetes.
                suspend:
                  default: false
                  description: If true, the workloads are stopped. Data and addresses are kept.
                  type: boolean
                paused:
                  default: false
                  description: If true, davit changes nothing that belongs to this object. Deletion still goes on.
                  type: boolean
            status:
              type: object
              description: What davit last saw.
              default:
                observedGeneration: -1
              properties:
                namespace:
                  type: string
                  description: Where it runs, once it has the namespace.
                gatewayCluster:
                  type: string
                  description: The cluster that has its routes, unless that is davit's own.
                countedIn:
                  type: string
                  description: The class under whose maxPerNamespace it has a place.
                updatePending:
                  type: boolean
                  description: Its class has an edit that waits for its next start.
                login:
                  type: string
                  enum:
                    - OIDC
                    - Link
                  description: How its owners log in, if it has a login.
                idleTimeout:
                  type: string
                  description: Its class's idleTimeout, while that is in force.
                access:
                  type: array
                  description: One entry for each endpoint, in the class's order.
                  items:
                    type: object
                    required:
                      - name
                      - protocol
                      - ready
                    properties:
                      name:
                        type: string
                        description: The endpoint.
                      protocol:
                        type: string
                        enum:
                          - HTTP
                          - TCP
                          - SSH
                        description: Its protocol.
                      ready:
                        type: boolean
                        description: Its route is accepted and its Service exists.
                      url:
                        description: Its address, once it has one.
                        type: string
                      message:
                        description: Why it is not ready.
                        type: string
                workloads:
                  type: array
                  description: Each workload, in start order.
                  items:
                    type: object
                    required:
                      - id
                      - state
                      - replicas
                    properties:
                      id:
                        type: string
                        description: The workload.
                      state:
                        type: string
                        enum:
                          - Waiting
                          - Starting
                          - Ready
                          - Failed
                          - Stopping
                          - Stopped
                        description: How it is doing.
                      reason:
                        description: Why, in one word.
                        type: string
                      message:
                        description: Why, and what to do about it.
                        type: string
                      replicas:
                        type: string
                        description: Ready Pods of the current version, out of those wanted.
                      outputs:
                        description: Its addresses.
                        type: object
                        additionalProperties:
                          type: string
                observedGeneration:
                  default: -1
                  description: The generation of the spec that this status describes.
                  type: integer
                conditions:
                  description: Ready, Reconciling and Stalled, each with its reason.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys:
                    - type
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                        enum:
                          - "True"
                          - "False"
                          - Unknown
                      reason:
                        type: string
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                        format: date-time
