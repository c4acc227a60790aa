{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{- if (dig "installCrds" true $.Values.AsMap) }}
{{ .Files.Get "files/crds.yaml" }}
{{- end }}
