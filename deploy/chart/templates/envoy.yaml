{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if .Values.envoy.enabled }}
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
  envoy.yaml: {{ (.Files.Get "files/envoy.yaml" | replace "NAMESPACE" .Release.Namespace) | toJson }}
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
  replicas: {{ (.Values.envoy.replicas) | toJson }}
  selector:
    matchLabels:
      davit.dev/component: davit-envoy
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: davit-envoy
        app.kubernetes.io/part-of: davit
        davit.dev/component: davit-envoy
      annotations:
        davit.dev/config-digest: {{ (.Files.Get "files/envoy.yaml" | replace "NAMESPACE" .Release.Namespace | sha256sum) | toJson }}
    spec:
      automountServiceAccountToken: false
      containers:
        - name: envoy
          image: {{ (.Values.envoy.image) | toJson }}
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
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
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
              davit.dev/component: davit-envoy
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
spec:
  selector:
    davit.dev/component: davit-envoy
  ports:
    - name: http
      port: 8092
{{- end }}
