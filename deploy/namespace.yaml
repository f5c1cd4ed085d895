apiVersion: v1
kind: Namespace
metadata:
  name: podmint
  labels:
    # The daemon needs the host's network, a hostPath and NET_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
