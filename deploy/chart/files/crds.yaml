apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sandboxpools.davit.dev
  labels:
    app.kubernetes.io/part-of: davit
  annotations:
    helm.sh/resource-policy: keep
    davit.dev/schema-digest: 660f1974fcba426d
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
