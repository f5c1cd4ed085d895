{{- $pulls := .Values.imagePulls }}
{{- if and $pulls.enabled (not .Values.uninstall) }}
{{- if and $pulls.passToken (not $pulls.audience) }}
  {{- fail "imagePulls.passToken needs imagePulls.audience" }}
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podmint-image-pull-audience
  labels: {{- include "podmint.labels" (list . "image-pulls") | nindent 4 }}
rules:
  # A node may still ask only for the tokens of its own pods.
  - apiGroups: [""]
    verbs: [request-serviceaccounts-token-audience]
    resources: [{{ $pulls.audience | default (include "podmint.tokenAudience" .) | quote }}]
    {{- with $pulls.serviceAccounts }}
    resourceNames: {{ toJson . }}
    {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podmint-image-pull-audience
  labels: {{- include "podmint.labels" (list . "image-pulls") | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podmint-image-pull-audience}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:nodes"}
{{- end }}
