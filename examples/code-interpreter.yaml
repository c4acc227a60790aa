# The code-interpreter SDKs ask for this name. Any image with Python 3 will do; IPython adds rich results.
apiVersion: davit.dev/v1alpha1
kind: SandboxPool
metadata: { name: code-interpreter-v1 }
spec:
  warm: 2
  snapshots: { contents: Files }
  maxSize: { memory: 2Gi } # a template may ask for more than the limit below
  volumes: { size: 1Gi } # tenants may make volumes, and mount them here
  template:
    spec:
      containers:
        - name: main
          image: localhost/python:3
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 1Gi }
