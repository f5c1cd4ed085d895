{{- define "podmint.uninstallMetadata" -}}
{{- $root := first . -}}
metadata:
  name: podmint-uninstall
  namespace: {{ $root.Release.Namespace | quote }}
  labels: {{- include "podmint.labels" (list $root "uninstall") | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ last . | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{- $daemonSets := list "podmint" }}
{{- with .Values.imagePulls }}
{{- if or (eq .plugin "remove") (and .enabled (eq .plugin "install")) }}
{{- $daemonSets = append $daemonSets "podmint-image-pulls" }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
{{ include "podmint.uninstallMetadata" (list . 0) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podmint.uninstallMetadata" (list . 0) }}
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: {{ toJson $daemonSets }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podmint.uninstallMetadata" (list . 1) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podmint-uninstall}
subjects:
  - kind: ServiceAccount
    name: podmint-uninstall
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: batch/v1
kind: Job
{{ include "podmint.uninstallMetadata" (list . 2) }}
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 240
  template:
    metadata:
      labels: {{- include "podmint.labels" (list . "uninstall") | nindent 8 }}
    spec:
      {{- include "podmint.podDefaults" . | nindent 6 }}
      serviceAccountName: podmint-uninstall
      restartPolicy: Never
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      # Any node that works will do, however it is reserved.
      tolerations:
        - {operator: Exists, effect: NoSchedule}
      containers:
        - name: uninstall
          {{- include "podmint.image" . | nindent 10 }}
          args:
            - uninstall
            {{- range $daemonSets }}
            - --daemon-set={{ $.Release.Namespace }}/{{ . }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "podmint.unprivileged" . | nindent 10 }}
