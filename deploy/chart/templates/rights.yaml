{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if .Values.config.namespaces }}
{{- if not (not (include "davit.runs" (list . "workspace"))) }}{{ fail "config.namespaces: the workspace part needs the whole cluster; leave it out of controllers" }}{{ end }}
{{- range $served := uniq .Values.config.namespaces }}{{ with $ }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
  namespace: {{ ($served) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
rules: {{ (include "davit.rights.cluster" . | fromYamlArray) | toJson }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
  namespace: {{ ($served) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ (printf "%s%s" "davit." (.Release.Namespace)) | toJson }}
subjects:
  - kind: ServiceAccount
    name: davit
    namespace: {{ (.Release.Namespace) | toJson }}
{{- if (dig "routerReplicas" 0 $.Values.AsMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
  namespace: {{ ($served) | toJson }}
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
      - davit.dev
    resources:
      - sandboxkeys
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
  namespace: {{ ($served) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ (printf "%s%s" "davit-router." (.Release.Namespace)) | toJson }}
subjects:
  - kind: ServiceAccount
    name: davit-router
    namespace: {{ (.Release.Namespace) | toJson }}
{{- end }}
{{- end }}{{ end }}
{{- else }}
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
{{- if (dig "routerReplicas" 0 $.Values.AsMap) }}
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
      - davit.dev
    resources:
      - sandboxkeys
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - ""
    resources:
      - namespaces
    verbs:
      - get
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
{{- end }}
{{- end }}
