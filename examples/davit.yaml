# The config file. Every key is optional; these are the defaults unless a comment says otherwise.
controllers: [sandbox, valkey, mirror, stack, workspace]
namespace: davit-system # holds the Lease and the API keys; created if missing
leaderElection: true
log:
  level: info
  format: auto # readable on a terminal, JSON otherwise
listen:
  admin: 127.0.0.1:8081 # /healthz, /readyz, /metrics
  api: 127.0.0.1:8080 # /v1/... and the E2B control API
  gateway: 127.0.0.1:8000 # the built-in proxy into sandboxes
  extProc: 127.0.0.1:9002
  controlPlane: 127.0.0.1:9003
  workspaces: 127.0.0.1:8001 # the proxy into workspaces with a login
objectStore: {} # for snapshots: { directory: /var/lib/davit }, or { s3: { bucket: davit, credentialsSecret: davit-s3 } }
sandbox:
  # adminKeyFile: admin-key   Without it, a key is generated into the Secret davit-admin-key.
  # agentImage: localhost/davit:dev   Where sandboxes get the agent from; an install sets it to its own image.
  # domain: sandbox.example.com   Defaults to localhost:<gateway port>.
  maxRouteStaleness: 2m
  routerThreads: 1
  routers: [] # other processes' controlPlane addresses
valkey:
  clusterDomain: cluster.local
mirror:
  dialects: [kubemirror] # also: reflector, replicator
  kinds: [Secret.v1, ConfigMap.v1] # add others, such as Ingress.v1.networking.k8s.io, or write: discover
  scanInterval: 1m
  maxTargets: 1000
  excludedNamespaces: [kube-system, kube-public, kube-node-lease]
workspace:
  provider: gateway # or nodePort; never a silent fallback
  gateway: { name: workspaces, namespace: davit-system }
  mesh: { mode: none } # also: ambient, sidecar
  sweepInterval: 10m
  sweepClusters: [] # kubeconfig Secrets, as namespace/name, besides those that workspaces have used
