{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- define "davit.merge" }}
{{- $merged := dict }}
{{- range . }}{{ range $key, $value := . }}{{ $_ := set $merged $key $value }}{{ end }}{{ end }}
{{- toJson $merged }}
{{- end }}
