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
  annotations: {{ (dig "serviceAccount" "annotations" (dict) $.Values.AsMap) | toJson }}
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
  davit.yaml: {{ (toYaml (include "davit.merge" (list (ternary (dict) (dict "objectStore" (dict "directory" "/var/lib/davit")) (empty (dig "objectStoreClaim" "" $.Values.AsMap))) (.Values.config)) | fromJson)) | toJson }}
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
  replicas: {{ (dig "replicas" 2 $.Values.AsMap) | toJson }}
  selector:
    matchLabels:
      davit.dev/component: davit
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: {{ (include "davit.merge" (list (dig "podLabels" (dict) $.Values.AsMap) (dict "app.kubernetes.io/name" "davit" "app.kubernetes.io/part-of" "davit" "davit.dev/component" "davit")) | fromJson) | toJson }}
      annotations: {{ (include "davit.merge" (list (dig "podAnnotations" (dict) $.Values.AsMap) (dict "davit.dev/config-digest" (toJson (include "davit.merge" (list (ternary (dict) (dict "objectStore" (dict "directory" "/var/lib/davit")) (empty (dig "objectStoreClaim" "" $.Values.AsMap))) (.Values.config)) | fromJson) | sha256sum))) | fromJson) | toJson }}
    spec:
      serviceAccountName: davit
      nodeSelector: {{ (include "davit.merge" (list (ternary (dict) (dict "kubernetes.io/arch" (dig "architecture" "amd64" $.Values.AsMap)) (empty (dig "architecture" "amd64" $.Values.AsMap))) (dig "nodeSelector" (dict) $.Values.AsMap)) | fromJson) | toJson }}
      securityContext: {{ (include "davit.merge" (list (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (ternary (ternary (dict) (dict "fsGroup" 65532 "fsGroupChangePolicy" "OnRootMismatch") (empty (dig "objectStoreClaim" "" $.Values.AsMap))) (dig "podSecurityContext" (dict) $.Values.AsMap) (empty (dig "podSecurityContext" (dict) $.Values.AsMap)))) | fromJson) | toJson }}
      containers:
        - name: davit
          image: {{ (dig "image" "localhost/davit:dev" $.Values.AsMap) | toJson }}
          args:
            - run
            - --config=/etc/davit/davit.yaml
            - {{ (printf "%s%s" "--set=namespace=" (.Release.Namespace)) | toJson }}
            - --set=leaderElection=true
            - --set=listen.admin=[::]:8081
            - --set=listen.api=[::]:8080
            - --set=listen.gateway=[::]:8000
            - --set=listen.workspaces=[::]:8001
            - --set=listen.extProc=[::]:9002
            - --set=listen.controlPlane=[::]:9003
            - {{ (printf "%s%s" "--set=sandbox.agentImage=" (dig "agentImage" (dig "image" "localhost/davit:dev" $.Values.AsMap) (get .Values.config "sandbox" | default dict))) | toJson }}
            - --set=sandbox.shutdownDelay=7s
            - --set=workspace.login.shutdownDelay=7s
            - {{ (printf "%s%s" "--set=sandbox.routers=" (toJson (concat (dig "routers" (list) (get .Values.config "sandbox" | default dict)) (ternary (list) (list (printf "%s%s%s" "davit-router." (.Release.Namespace) ".svc:9003")) (empty (dig "routerReplicas" 0 $.Values.AsMap))) | default list))) | toJson }}
          env: {{ (dig "extraEnv" (list) $.Values.AsMap) | toJson }}
          ports:
            - name: admin
              containerPort: 8081
            - name: api
              containerPort: 8080
            - name: gateway
              containerPort: 8000
            - name: workspaces
              containerPort: 8001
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
          resources: {{ (include "davit.merge" (list (dict "requests" (dict "cpu" "100m" "memory" "192Mi")) (dig "resources" (dict) $.Values.AsMap)) | fromJson) | toJson }}
          securityContext: {{ (include "davit.merge" (list (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL"))) (dig "securityContext" (dict) $.Values.AsMap)) | fromJson) | toJson }}
          volumeMounts: {{ (concat (list (dict "name" "config" "mountPath" "/etc/davit" "readOnly" true) (dict "name" "objects" "mountPath" "/var/lib/davit")) (dig "extraVolumeMounts" (list) $.Values.AsMap) | default list) | toJson }}
      volumes: {{ (concat (list (dict "name" "config" "projected" (dict "sources" (list (dict "configMap" (dict "name" "davit")) (dict "secret" (dict "name" "davit-files" "optional" true))))) (ternary (dict "name" "objects" "downwardAPI" (dict)) (dict "name" "objects" "persistentVolumeClaim" (dict "claimName" (dig "objectStoreClaim" "" $.Values.AsMap))) (empty (dig "objectStoreClaim" "" $.Values.AsMap)))) (dig "extraVolumes" (list) $.Values.AsMap) | default list) | toJson }}
      enableServiceLinks: false
      imagePullSecrets: {{ (dig "imagePullSecrets" (list) $.Values.AsMap) | toJson }}
      tolerations: {{ (dig "tolerations" (list) $.Values.AsMap) | toJson }}
      affinity: {{ (dig "affinity" (dict) $.Values.AsMap) | toJson }}
      priorityClassName: {{ (dig "priorityClassName" "" $.Values.AsMap) | toJson }}
      topologySpreadConstraints: {{ (ternary (list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" (dict "davit.dev/component" "davit")))) (dig "topologySpreadConstraints" (list) $.Values.AsMap) (empty (dig "topologySpreadConstraints" (list) $.Values.AsMap))) | toJson }}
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
  annotations: {{ (dig "service" "annotations" (dict) $.Values.AsMap) | toJson }}
spec:
  selector:
    davit.dev/component: davit
  type: {{ (dig "service" "type" "ClusterIP" $.Values.AsMap) | toJson }}
  ipFamilyPolicy: PreferDualStack
  ports: {{ (ternary (list (dict "name" "api" "port" 8080)) (list (dict "name" "api" "port" 8080) (dict "name" "admin" "port" 8081)) (empty (eq (dig "service" "type" "ClusterIP" $.Values.AsMap) "ClusterIP"))) | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  name: davit-workspaces
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    davit.dev/component: davit
  ports:
    - name: http
      port: 8001
