# The five parts together. A platform team runs a Valkey in the namespace "data". Its connection
# Secret is mirrored to "team", where a stack and a sandbox both use it, beside a workspace.
apiVersion: v1
kind: Namespace
metadata: { name: data }
---
apiVersion: v1
kind: Namespace
metadata: { name: team }
---
apiVersion: davit.dev/v1alpha1
kind: ValkeyFailover
metadata: { name: cache, namespace: data }
spec:
  image: localhost/valkey:9
  replicas: 1
  storage: { capacity: 1Gi }
  connectionSecret:
    labels: { kubemirror.raczylo.com/enabled: "true" }
    annotations:
      kubemirror.raczylo.com/sync: "true"
      kubemirror.raczylo.com/target-namespaces: team
---
apiVersion: davit.dev/v1alpha1
kind: Stack
metadata: { name: greeter, namespace: team }
spec:
  workloads:
    writer:
      id: writer
      artifact: { kind: image, image: "localhost/valkey:9" }
      command:
        - sh
        - -c
        - trap exit TERM; while :; do valkey-cli -h "$HOST" set greeting hello; sleep 2 & wait; done
      environment:
        HOST: { kind: output, resourceId: "valkey:cache", output: host }
        REDISCLI_AUTH: { kind: output, resourceId: "valkey:cache", output: password }
---
# In a sandbox of this pool: valkey-cli -h $HOST get greeting
apiVersion: davit.dev/v1alpha1
kind: SandboxPool
metadata: { name: tools, namespace: team }
spec:
  warm: 1
  network:
    allowEgress:
      - to: [{ namespaceSelector: { matchLabels: { kubernetes.io/metadata.name: data } } }]
        ports: [{ port: 6379 }]
  template:
    spec:
      containers:
        - name: main
          image: localhost/valkey:9
          env:
            - { name: HOST, valueFrom: { secretKeyRef: { name: cache-connection, key: host } } }
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: cache-connection, key: password } }
---
apiVersion: davit.dev/v1alpha1
kind: WorkspaceClass
metadata: { name: page }
spec:
  workloads:
    app:
      id: app
      artifact: { kind: image, image: "localhost/busybox:1" }
      command: [sh, -c, "trap exit TERM; httpd -f -p 8080 -h /www & wait"]
      files:
        /www/index.html: { kind: literal, value: a workspace }
      ports: { http: { port: 8080 } }
  accessEndpoints:
    - { name: web, protocol: HTTP, port: 8080, serviceName: app }
---
apiVersion: davit.dev/v1alpha1
kind: WorkspaceDeployment
metadata: { name: desk, namespace: team }
spec:
  workspaceClassRef: page
