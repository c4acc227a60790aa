# One object of each part, in namespaces with a quota, a LimitRange and the restricted level.
apiVersion: davit.dev/v1alpha1
kind: ValkeyFailover
metadata: { name: cache, namespace: data }
spec:
  image: localhost/valkey:9
  replicas: 1
  imagePullSecrets: [{ name: pull }]
  podLabels: { team: data }
  securityContext: {}
  resources: { requests: { cpu: 10m } }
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
  podDefaults:
    imagePullSecrets: [{ name: pull }]
    labels: { team: web }
    securityContext: { runAsNonRoot: true, runAsUser: 1000 }
  workloads:
    writer:
      id: writer
      artifact: { kind: image, image: "localhost/valkey:9" }
      resources: { cpuMillis: 10, memoryMiB: 64 }
      command:
        - sh
        - -c
        - trap exit TERM; until valkey-cli -h "$HOST" set greeting hello; do sleep 1; done; sleep inf & wait
      environment:
        HOST: { kind: output, resourceId: "valkey:cache", output: host }
        REDISCLI_AUTH: { kind: output, resourceId: "valkey:cache", output: password }
---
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
    metadata: { labels: { team: web } }
    spec:
      imagePullSecrets: [{ name: pull }]
      terminationGracePeriodSeconds: 1
      securityContext:
        { runAsNonRoot: true, runAsUser: 1000, seccompProfile: { type: RuntimeDefault } }
      containers:
        - name: main
          image: localhost/valkey:9
          securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
          env:
            - { name: HOST, valueFrom: { secretKeyRef: { name: cache-connection, key: host } } }
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: cache-connection, key: password } }
---
apiVersion: davit.dev/v1alpha1
kind: WorkspaceClass
metadata: { name: page }
spec:
  podDefaults:
    imagePullSecrets: [{ name: pull }]
    labels: { team: web }
    securityContext: { runAsNonRoot: true, runAsUser: 1000 }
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
