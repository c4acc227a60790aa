{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
rules: {{ (include "davit.rights.cluster" . | fromYamlArray) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
subjects:
  - kind: ServiceAccount
    name: davit
    namespace: {{ (.Release.Namespace) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
rules: {{ (include "davit.rights.ownNamespace" . | fromYamlArray) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: davit
subjects:
  - kind: ServiceAccount
    name: davit
    namespace: {{ (.Release.Namespace) | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
data:
  davit.yaml: {{ (toYaml .Values.config) | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  replicas: {{ (.Values.replicas) | toJson }}
  selector:
    matchLabels:
      davit.dev/component: davit
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: davit
        app.kubernetes.io/part-of: davit
        davit.dev/component: davit
      annotations:
        davit.dev/config-digest: {{ (toJson .Values.config | sha256sum) | toJson }}
    spec:
      serviceAccountName: davit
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
            - {{ (printf "%s%s" "--set=sandbox.routers=" (concat (dig "routers" list (get .Values.config "sandbox" | default dict)) (ternary (list (printf "%s%s%s" "davit-router." (.Release.Namespace) ".svc:9003")) list (gt (int .Values.routerReplicas) 0)) | default list | toJson)) | toJson }}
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
        - {{ (ternary (dict "name" "objects" "downwardAPI" dict) (dict "name" "objects" "persistentVolumeClaim" (dict "claimName" .Values.objectStoreClaim)) (empty .Values.objectStoreClaim)) | toJson }}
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
              davit.dev/component: davit
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    matchLabels:
      davit.dev/component: davit
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    davit.dev/component: davit
  ports:
    - name: api
      port: 8080
    - name: admin
      port: 8081
