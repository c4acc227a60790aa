{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- define "davit.runs" }}
{{- $config := (first .).Values.config }}
{{- if or (not (hasKey $config "controllers")) (has (last .) $config.controllers) }}true{{ end }}
{{- end }}

{{- define "davit.rights.cluster" }}
- apiGroups:
    - ""
  resources:
    - events
  verbs:
    - create
{{- if include "davit.runs" (list . "sandbox") }}
- apiGroups:
    - davit.dev
  resources:
    - sandboxpools
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxpools/status
  verbs:
    - patch
    - update
- apiGroups:
    - davit.dev
  resources:
    - sandboxtemplates
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxtemplates/status
  verbs:
    - patch
    - update
- apiGroups:
    - ""
  resources:
    - pods
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - ""
  resources:
    - pods/exec
  verbs:
    - get
    - create
- apiGroups:
    - ""
  resources:
    - pods/log
  verbs:
    - get
- apiGroups:
    - networking.k8s.io
  resources:
    - networkpolicies
  verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
{{- end }}
{{- end }}

{{- define "davit.rights.ownNamespace" }}
- apiGroups:
    - coordination.k8s.io
  resources:
    - leases
  verbs:
    - get
    - create
    - update
{{- if include "davit.runs" (list . "sandbox") }}
- apiGroups:
    - ""
  resources:
    - secrets
  verbs:
    - get
    - list
    - watch
    - create
{{- end }}
{{- end }}
