apiVersion: v1
kind: ServiceAccount
metadata:
  name: podmint
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podmint.labels" (list . "daemon") | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podmint
  labels: {{- include "podmint.labels" (list . "daemon") | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [pods, serviceaccounts, nodes]
    verbs: [list, watch]
  # Its UID is the cluster's.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # The admission policies narrow these two.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podmint
  labels: {{- include "podmint.labels" (list . "daemon") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podmint}
subjects:
  - kind: ServiceAccount
    name: podmint
    namespace: {{ .Release.Namespace | quote }}
