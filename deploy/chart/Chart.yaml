# Written by `make generate` from src/install/. Do not edit.
apiVersion: v2
name: davit
description: Warm sandboxes, Valkey, mirroring, stacks and workspaces
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
