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
- apiGroups:
    - davit.dev
  resources:
    - sandboxsnapshots
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxsnapshots/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxbuilds
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxbuilds/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxkeys
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - sandboxkeys/status
  verbs:
    - patch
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
    - ""
  resources:
    - pods/resize
  verbs:
    - patch
- apiGroups:
    - ""
  resources:
    - persistentvolumeclaims
  verbs:
    - get
    - list
    - create
    - delete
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
- apiGroups:
    - ""
  resources:
    - namespaces
  verbs:
    - get
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - sandboxsnapshots
  verbs:
    - create
    - delete
- apiGroups:
    - davit.dev
  resources:
    - sandboxbuilds
  verbs:
    - create
    - delete
{{- end }}
{{- if include "davit.runs" (list . "valkey") }}
- apiGroups:
    - davit.dev
  resources:
    - valkeyclusters
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeyclusters/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeyfailovers
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeyfailovers/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeysentinels
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeysentinels/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeyusers
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeyusers/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeybackups
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - valkeybackups/status
  verbs:
    - patch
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
    - services
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - apps
  resources:
    - statefulsets
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - policy
  resources:
    - poddisruptionbudgets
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
    - pods/eviction
  verbs:
    - create
- apiGroups:
    - ""
  resources:
    - secrets
  verbs:
    - get
    - list
    - watch
    - create
    - patch
- apiGroups:
    - ""
  resources:
    - persistentvolumeclaims
  verbs:
    - get
    - list
    - watch
    - patch
    - delete
- apiGroups:
    - davit.dev
  resources:
    - valkeysentinels
  verbs:
    - create
    - patch
    - delete
- apiGroups:
    - davit.dev
  resources:
    - valkeybackups
  verbs:
    - create
    - delete
- apiGroups:
    - cert-manager.io
  resources:
    - certificates
  verbs:
    - get
    - create
    - patch
{{- end }}
{{- if include "davit.runs" (list . "mirror") }}
- apiGroups:
    - ""
  resources:
    - namespaces
  verbs:
    - get
    - list
    - watch
{{- $kinds := dig "kinds" (list "Secret.v1" "ConfigMap.v1") (get .Values.config "mirror" | default dict) }}
{{- range ternary (list $kinds) $kinds (kindIs "string" $kinds) }}
{{- $name := splitList "." . }}
{{- $word := first $name | lower }}
{{- $plural := printf "%ss" $word }}
{{- if eq $word "endpoints" }}{{ $plural = $word }}
{{- else if regexMatch "(s|x|z|ch|sh)$" $word }}{{ $plural = printf "%ses" $word }}
{{- else if regexMatch "[^aeiou]y$" $word }}{{ $plural = printf "%sies" (trimSuffix "y" $word) }}
{{- end }}
- apiGroups: [{{ eq . "discover" | ternary "*" (rest $name | rest | join ".") | quote }}]
  resources: [{{ eq . "discover" | ternary "*" $plural | quote }}]
  verbs: ["get","list","watch","create","update","patch","delete"]
{{- end }}
{{- end }}
{{- if include "davit.runs" (list . "stack") }}
- apiGroups:
    - davit.dev
  resources:
    - stacks
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - stacks/status
  verbs:
    - patch
- apiGroups:
    - apps
  resources:
    - deployments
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
    - services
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
    - configmaps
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
    - secrets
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
    - persistentvolumeclaims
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
    - pods
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyclusters
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyfailovers
  verbs:
    - list
    - watch
- apiGroups:
    - batch
  resources:
    - jobs
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - networking.k8s.io
  resources:
    - ingresses
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - gateway.networking.k8s.io
  resources:
    - httproutes
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
{{- end }}
{{- if include "davit.runs" (list . "workspace") }}
{{- if eq (dig "provider" "gateway" (get .Values.config "workspace" | default dict)) "gateway" }}
- apiGroups:
    - davit.dev
  resources:
    - workspaceclasses
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspaceclasses/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspacedeployments
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspacedeployments/status
  verbs:
    - patch
- apiGroups:
    - apps
  resources:
    - deployments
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
    - services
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
    - configmaps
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
    - secrets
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
    - persistentvolumeclaims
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
    - pods
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyclusters
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyfailovers
  verbs:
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
    - create
    - patch
    - delete
- apiGroups:
    - ""
  resources:
    - resourcequotas
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - networking.k8s.io
  resources:
    - networkpolicies
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - discovery.k8s.io
  resources:
    - endpointslices
  verbs:
    - list
    - watch
- apiGroups:
    - rbac.authorization.k8s.io
  resources:
    - roles
  verbs:
    - get
    - list
    - watch
    - create
    - patch
- apiGroups:
    - rbac.authorization.k8s.io
  resources:
    - rolebindings
  verbs:
    - get
    - list
    - watch
    - create
    - patch
- apiGroups:
    - ""
  resources:
    - pods/log
  verbs:
    - get
- apiGroups:
    - gateway.networking.k8s.io
  resources:
    - gateways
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
    - create
    - patch
    - delete
- apiGroups:
    - gateway.networking.k8s.io
  resources:
    - tcproutes
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
{{- else }}
- apiGroups:
    - davit.dev
  resources:
    - workspaceclasses
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspaceclasses/status
  verbs:
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspacedeployments
  verbs:
    - get
    - list
    - watch
    - patch
- apiGroups:
    - davit.dev
  resources:
    - workspacedeployments/status
  verbs:
    - patch
- apiGroups:
    - apps
  resources:
    - deployments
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
    - services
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
    - configmaps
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
    - secrets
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
    - persistentvolumeclaims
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
    - pods
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyclusters
  verbs:
    - list
    - watch
- apiGroups:
    - davit.dev
  resources:
    - valkeyfailovers
  verbs:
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
    - create
    - patch
    - delete
- apiGroups:
    - ""
  resources:
    - resourcequotas
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - networking.k8s.io
  resources:
    - networkpolicies
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
- apiGroups:
    - discovery.k8s.io
  resources:
    - endpointslices
  verbs:
    - list
    - watch
- apiGroups:
    - rbac.authorization.k8s.io
  resources:
    - roles
  verbs:
    - get
    - list
    - watch
    - create
    - patch
- apiGroups:
    - rbac.authorization.k8s.io
  resources:
    - rolebindings
  verbs:
    - get
    - list
    - watch
    - create
    - patch
- apiGroups:
    - ""
  resources:
    - pods/log
  verbs:
    - get
- apiGroups:
    - ""
  resources:
    - nodes
  verbs:
    - list
    - watch
{{- end }}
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
    - patch
- apiGroups:
    - coordination.k8s.io
  resources:
    - leases
  verbs:
    - get
    - list
    - watch
    - create
    - update
    - patch
    - delete
{{- end }}
{{- if include "davit.runs" (list . "workspace") }}
- apiGroups:
    - gateway.networking.k8s.io
  resources:
    - referencegrants
  verbs:
    - get
    - list
    - watch
    - create
    - patch
    - delete
{{- end }}
{{- end }}
