# Written by `make generate` from src/install/. Do not edit.

image: "localhost/davit:dev" # davit's image
imagePullSecrets: [] # Such as [{ name: registry }]
architecture: "amd64" # Of the image; davit's Pods run only on such nodes. Empty for any
replicas: 2
routerReplicas: 0 # Above 0, sandbox traffic goes to a Deployment of its own, with read-only rights
objectStoreClaim: "" # A PersistentVolumeClaim to mount at /var/lib/davit. It is the object store, unless config names one
installCrds: true # Turn it off if `davit crds` is applied by other means
aggregateRoles: true # Let the roles view, edit and admin cover davit's kinds
podLabels: {} # For every Pod of the install, as are the next six
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: [] # If empty, Pods spread over nodes where they can
priorityClassName: ""
resources: {} # For davit and its routers, as are the next six. Requests default to 100m and 192Mi
podSecurityContext: {} # If empty, an objectStoreClaim gets fsGroup 65532
securityContext: {} # The container's
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
serviceAccount:
  annotations: {}
service: # The API. Unless it is a ClusterIP, it leaves out the admin port
  type: "ClusterIP"
  annotations: {}
gatewayService: # The way into sandboxes
  type: "ClusterIP"
  annotations: {}
ingress: # For api.<domain> and *.<domain>, where the domain is config.sandbox.domain
  enabled: false
  className: ""
  annotations: {}
  tlsSecretName: "" # A certificate for *.<domain>
httpRoute: # The same, for a Gateway
  enabled: false
  parentRefs: [] # Such as [{ name: public, namespace: gateways }]
  annotations: {}
serviceMonitor: # For the Prometheus operator
  enabled: false
  labels: {}
  interval: "30s"
envoy: # Envoy in front of the routers
  enabled: false
  image: "docker.io/envoyproxy/envoy:v1.40.2"
  replicas: 2
  listenHost: "::" # Both IP families. Set 0.0.0.0 if the nodes' kernel has no IPv6
  resources: {} # Requests default to 100m and 64Mi
  podSecurityContext: {} # If empty, it runs as user 65532, since its image names none
  service:
    type: "ClusterIP"
    annotations: {}
config: {} # davit's config file. The install sets namespace, listen and leaderElection
