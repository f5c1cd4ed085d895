# The offline install. Set no `namespace` here: the DNS Job's Role belongs in kube-system, and the
# admission policies name the daemon's account, so they would silently stop applying to a moved one.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [namespace.yaml, podmint.yaml]
