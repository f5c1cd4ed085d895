apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: app
  name: web
  annotations:
    iam.gke.io/gcp-service-account: web@demo.iam.gserviceaccount.com
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: app
  name: worker
