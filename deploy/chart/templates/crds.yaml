{{- /* Written by `make generate` from src/install/. Do not edit. */ -}}
{{ .Files.Get "files/crds.yaml" }}
