# Written by `make generate` from src/install/. Do not edit.

image: localhost/davit:dev
imagePullSecrets: [] # such as [{ name: registry }]
architecture: amd64 # of the image; davit's Pods run only on such nodes
replicas: 2
routerReplicas: 0 # above 0, sandbox traffic goes to a Deployment of its own, with read-only rights
objectStoreClaim: "" # a PersistentVolumeClaim to mount at /var/lib/davit, for config.objectStore.directory
envoy:
  enabled: false
  image: envoyproxy/envoy:v1.40.2
  replicas: 2
config: {} # davit's config file. The install sets namespace, listen and leaderElection
