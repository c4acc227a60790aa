{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "ingress" "enabled" false $.Values.AsMap) }}
{{- if not (ternary "" (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first) (empty (include "davit.runs" (list . "sandbox")))) }}{{ fail "ingress and httpRoute need the sandbox part, and config.sandbox.domain" }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: davit
  namespace: {{ (.Release.Namespace) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
  annotations: {{ (dig "ingress" "annotations" (dict) $.Values.AsMap) | toJson }}
spec: {{ (include "davit.merge" (list (dict "rules" (list (dict "host" (printf "%s%s" "api." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first)) "http" (dict "paths" (list (dict "path" "/" "pathType" "Prefix" "backend" (dict "service" (dict "name" "davit" "port" (dict "number" 8080))))))) (dict "host" (printf "%s%s" "*." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first)) "http" (dict "paths" (list (dict "path" "/" "pathType" "Prefix" "backend" (dict "service" (dict "name" (ternary "davit-gateway" "davit-envoy" (empty (dig "envoy" "enabled" false $.Values.AsMap))) "port" (dict "number" (ternary 8000 8092 (empty (dig "envoy" "enabled" false $.Values.AsMap)))))))))))) (ternary (dict) (dict "ingressClassName" (dig "ingress" "className" "" $.Values.AsMap)) (empty (dig "ingress" "className" "" $.Values.AsMap))) (ternary (dict) (dict "tls" (list (dict "hosts" (list (printf "%s%s" "api." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first)) (printf "%s%s" "*." (dig "domain" "" (get .Values.config "sandbox" | default dict) | splitList ":" | first))) "secretName" (dig "ingress" "tlsSecretName" "" $.Values.AsMap)))) (empty (dig "ingress" "tlsSecretName" "" $.Values.AsMap)))) | fromJson) | toJson }}
{{- end }}
