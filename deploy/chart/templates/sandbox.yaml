{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (include "davit.runs" (list . "sandbox")) }}
---
apiVersion: v1
kind: Service
metadata:
  name: davit-gateway
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
  annotations: {{ (dig "gatewayService" "annotations" (dict) $.Values.AsMap) | toJson }}
spec:
  selector:
    davit.dev/component: {{ (ternary "davit" "davit-router" (empty (dig "routerReplicas" 0 $.Values.AsMap))) | toJson }}
  type: {{ (dig "gatewayService" "type" "ClusterIP" $.Values.AsMap) | toJson }}
  ipFamilyPolicy: PreferDualStack
  ports:
    - name: gateway
      port: 8000
---
apiVersion: v1
kind: Service
metadata:
  name: davit-ext-proc
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
spec:
  selector:
    davit.dev/component: {{ (ternary "davit" "davit-router" (empty (dig "routerReplicas" 0 $.Values.AsMap))) | toJson }}
  ports:
    - name: ext-proc
      port: 9002
  clusterIP: None
{{- end }}
