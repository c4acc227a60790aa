{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "serviceMonitor" "enabled" false $.Values.AsMap) }}
---
apiVersion: v1
kind: Service
metadata:
  name: davit-metrics
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit-metrics
    app.kubernetes.io/part-of: davit
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/part-of: davit
  publishNotReadyAddresses: true
  ports:
    - name: admin
      port: 8081
      targetPort: admin
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels: {{ (include "davit.merge" (list (dict "app.kubernetes.io/name" "davit" "app.kubernetes.io/part-of" "davit") (dig "serviceMonitor" "labels" (dict) $.Values.AsMap)) | fromJson) | toJson }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: davit-metrics
      app.kubernetes.io/part-of: davit
  endpoints:
    - port: admin
      interval: {{ (dig "serviceMonitor" "interval" "30s" $.Values.AsMap) | toJson }}
{{- end }}
