{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "envoy" "enabled" false $.Values.AsMap) }}
{{- if not (include "davit.runs" (list . "sandbox")) }}{{ fail "routers and Envoy need the sandbox part" }}{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: davit-envoy
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
data:
  envoy.yaml: {{ (.Files.Get (ternary "files/envoy-ipv4.yaml" "files/envoy.yaml" (empty (eq (dig "envoy" "listenHost" "::" $.Values.AsMap) "::"))) | replace "NAMESPACE" .Release.Namespace) | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: davit-envoy
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  replicas: {{ (dig "envoy" "replicas" 2 $.Values.AsMap) | toJson }}
  selector:
    matchLabels:
      davit.dev/component: davit-envoy
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: {{ (include "davit.merge" (list (dig "podLabels" (dict) $.Values.AsMap) (dict "app.kubernetes.io/name" "davit-envoy" "app.kubernetes.io/part-of" "davit" "davit.dev/component" "davit-envoy")) | fromJson) | toJson }}
      annotations: {{ (include "davit.merge" (list (dig "podAnnotations" (dict) $.Values.AsMap) (dict "davit.dev/config-digest" (.Files.Get (ternary "files/envoy-ipv4.yaml" "files/envoy.yaml" (empty (eq (dig "envoy" "listenHost" "::" $.Values.AsMap) "::"))) | replace "NAMESPACE" .Release.Namespace | sha256sum))) | fromJson) | toJson }}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {{ (dig "nodeSelector" (dict) $.Values.AsMap) | toJson }}
      securityContext: {{ (include "davit.merge" (list (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault")) (ternary (dict "runAsUser" 65532 "runAsGroup" 65532) (dig "envoy" "podSecurityContext" (dict) $.Values.AsMap) (empty (dig "envoy" "podSecurityContext" (dict) $.Values.AsMap)))) | fromJson) | toJson }}
      containers:
        - name: envoy
          image: {{ (dig "envoy" "image" "docker.io/envoyproxy/envoy:v1.40.2" $.Values.AsMap) | toJson }}
          command:
            - envoy
            - --config-path
            - /etc/envoy/envoy.yaml
            - --disable-hot-restart
            - --concurrency
            - "2"
          ports:
            - name: http
              containerPort: 8092
          readinessProbe:
            tcpSocket:
              port: http
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep:
                seconds: 7
          resources: {{ (include "davit.merge" (list (dict "requests" (dict "cpu" "100m" "memory" "64Mi")) (dig "envoy" "resources" (dict) $.Values.AsMap)) | fromJson) | toJson }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop:
                - ALL
          volumeMounts:
            - name: config
              mountPath: /etc/envoy
              readOnly: true
      volumes:
        - name: config
          configMap:
            name: davit-envoy
      enableServiceLinks: false
      imagePullSecrets: {{ (dig "imagePullSecrets" (list) $.Values.AsMap) | toJson }}
      tolerations: {{ (dig "tolerations" (list) $.Values.AsMap) | toJson }}
      affinity: {{ (dig "affinity" (dict) $.Values.AsMap) | toJson }}
      priorityClassName: {{ (dig "priorityClassName" "" $.Values.AsMap) | toJson }}
      topologySpreadConstraints: {{ (ternary (list (dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" (dict "davit.dev/component" "davit-envoy")))) (dig "topologySpreadConstraints" (list) $.Values.AsMap) (empty (dig "topologySpreadConstraints" (list) $.Values.AsMap))) | toJson }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: davit-envoy
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    matchLabels:
      davit.dev/component: davit-envoy
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
---
apiVersion: v1
kind: Service
metadata:
  name: davit-envoy
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
  annotations: {{ (dig "envoy" "service" "annotations" (dict) $.Values.AsMap) | toJson }}
spec:
  selector:
    davit.dev/component: davit-envoy
  type: {{ (dig "envoy" "service" "type" "ClusterIP" $.Values.AsMap) | toJson }}
  ipFamilyPolicy: PreferDualStack
  ports:
    - name: http
      port: 8092
{{- end }}
