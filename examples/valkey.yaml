# Each instance and user publishes the Secret <name>-connection. docs/valkey.md explains the fields.
apiVersion: davit.dev/v1alpha1
kind: ValkeyCluster
metadata: { name: orders }
spec:
  image: localhost/valkey:9 # outside the local cluster: valkey/valkey:9
  shards: 3
  replicasPerShard: 1 # besides the primary
  config: { maxmemory-policy: noeviction }
  storage: { capacity: 1Gi } # leave out for memory only
---
apiVersion: davit.dev/v1alpha1
kind: ValkeyFailover
metadata: { name: cache }
spec:
  image: localhost/valkey:9
  replicas: 2 # besides the primary; 0 is a standalone server
  sentinel: { replicas: 3 } # or sentinelRef; with neither, davit does the failover
---
apiVersion: v1
kind: Secret
metadata: { name: reader-password }
stringData: { password: example-only }
---
apiVersion: davit.dev/v1alpha1
kind: ValkeyUser
metadata: { name: reader }
spec:
  instance: { kind: ValkeyFailover, name: cache }
  username: reader
  rules: "~app:* +@read +@connection"
  passwordSecrets: [reader-password] # list two while rotating
