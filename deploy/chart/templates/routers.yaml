{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if gt (int .Values.routerReplicas) 0 }}
{{- if not (include "davit.runs" (list . "sandbox")) }}{{ fail "routers and Envoy need the sandbox part" }}{{ end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
rules:
  - apiGroups:
      - ""
    resources:
      - pods
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - sandboxsnapshots
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
subjects:
  - kind: ServiceAccount
    name: davit-router
    namespace: {{ (.Release.Namespace) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
rules:
  - apiGroups:
      - ""
    resources:
      - secrets
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: davit-router
subjects:
  - kind: ServiceAccount
    name: davit-router
    namespace: {{ (.Release.Namespace) | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  replicas: {{ (.Values.routerReplicas) | toJson }}
  selector:
    matchLabels:
      davit.dev/component: davit-router
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: davit-router
        app.kubernetes.io/part-of: davit
        davit.dev/component: davit-router
      annotations:
        davit.dev/config-digest: {{ (toJson .Values.config | sha256sum) | toJson }}
    spec:
      serviceAccountName: davit-router
      nodeSelector:
        kubernetes.io/arch: {{ (.Values.architecture) | toJson }}
      containers:
        - name: davit
          image: {{ (.Values.image) | toJson }}
          args:
            - run
            - --config=/etc/davit/davit.yaml
            - {{ (printf "%s%s" "--set=namespace=" (.Release.Namespace)) | toJson }}
            - --set=leaderElection=true
            - --set=listen.admin=:8081
            - --set=listen.api=:8080
            - --set=listen.gateway=:8000
            - --set=listen.extProc=:9002
            - --set=listen.controlPlane=:9003
            - {{ (printf "%s%s" "--set=sandbox.agentImage=" (dig "agentImage" .Values.image (get .Values.config "sandbox" | default dict))) | toJson }}
            - --set=sandbox.shutdownDelay=7s
            - --router-only
          ports:
            - name: admin
              containerPort: 8081
            - name: api
              containerPort: 8080
            - name: gateway
              containerPort: 8000
            - name: ext-proc
              containerPort: 9002
            - name: control-plane
              containerPort: 9003
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            timeoutSeconds: 5
            periodSeconds: 2
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: config
              mountPath: /etc/davit
              readOnly: true
            - name: objects
              mountPath: /var/lib/davit
      volumes:
        - name: config
          projected:
            sources:
              - configMap:
                  name: davit
              - secret:
                  name: davit-files
                  optional: true
        - name: objects
          downwardAPI: {}
      enableServiceLinks: false
      imagePullSecrets: {{ (.Values.imagePullSecrets) | toJson }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              davit.dev/component: davit-router
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    matchLabels:
      davit.dev/component: davit-router
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  name: davit-router
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    davit.dev/component: davit-router
  ports:
    - name: control-plane
      port: 9003
  clusterIP: None
  publishNotReadyAddresses: true
{{- end }}
