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
spec:
  selector:
    davit.dev/component: {{ (ternary "davit-router" "davit" (gt (int .Values.routerReplicas) 0)) | toJson }}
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
    davit.dev/component: {{ (ternary "davit-router" "davit" (gt (int .Values.routerReplicas) 0)) | toJson }}
  ports:
    - name: ext-proc
      port: 9002
  clusterIP: None
{{- end }}
