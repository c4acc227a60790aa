{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "httpRoute" "enabled" false $.Values.AsMap) }}
{{- if not (ternary "" (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first) (empty (include "davit.runs" (list . "sandbox")))) }}{{ fail "ingress and httpRoute need the sandbox part, and config.sandbox.domain" }}{{ end }}
{{- if not (dig "httpRoute" "parentRefs" (list) $.Values.AsMap) }}{{ fail "httpRoute.parentRefs must name a Gateway" }}{{ end }}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: davit-api
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
  annotations: {{ (dig "httpRoute" "annotations" (dict) $.Values.AsMap) | toJson }}
spec:
  parentRefs: {{ (dig "httpRoute" "parentRefs" (list) $.Values.AsMap) | toJson }}
  hostnames:
    - {{ (printf "%s%s" "api." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first)) | toJson }}
  rules:
    - backendRefs:
        - name: davit
          port: 8080
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata:
  name: davit-sandboxes
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
  annotations: {{ (dig "httpRoute" "annotations" (dict) $.Values.AsMap) | toJson }}
spec:
  parentRefs: {{ (dig "httpRoute" "parentRefs" (list) $.Values.AsMap) | toJson }}
  hostnames:
    - {{ (printf "%s%s" "*." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first)) | toJson }}
  rules:
    - backendRefs:
        - name: {{ (ternary "davit-gateway" "davit-envoy" (empty (dig "envoy" "enabled" false $.Values.AsMap))) | toJson }}
          port: {{ (ternary 8000 8092 (empty (dig "envoy" "enabled" false $.Values.AsMap))) | toJson }}
{{- end }}
