{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "aggregateRoles" true $.Values.AsMap) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ (printf "%s%s" "davit-view." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups:
      - davit.dev
    resources:
      - sandboxpools
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - sandboxtemplates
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
      - sandboxbuilds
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
      - davit.dev
    resources:
      - valkeyclusters
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - valkeyfailovers
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - valkeysentinels
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - valkeyusers
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - valkeybackups
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - stacks
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - workspaceclasses
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - davit.dev
    resources:
      - workspacedeployments
    verbs:
      - get
      - list
      - watch
  - apiGroups:
      - gateway.networking.k8s.io
    resources:
      - httproutes
    verbs:
      - get
      - list
      - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ (printf "%s%s" "davit-edit." (.Release.Namespace)) | toJson }}
  labels:
    app.kubernetes.io/name: davit
    app.kubernetes.io/part-of: davit
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups:
      - davit.dev
    resources:
      - sandboxpools
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - sandboxpools/scale
    verbs:
      - get
      - update
      - patch
  - apiGroups:
      - davit.dev
    resources:
      - sandboxsnapshots
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - sandboxbuilds
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - sandboxkeys
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - valkeyclusters
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - valkeyfailovers
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - valkeysentinels
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - valkeyusers
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - valkeybackups
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - stacks
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
  - apiGroups:
      - davit.dev
    resources:
      - workspacedeployments
    verbs:
      - get
      - list
      - watch
      - create
      - update
      - patch
      - delete
      - deletecollection
{{- end }}
