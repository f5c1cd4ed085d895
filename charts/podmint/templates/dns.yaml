{{- /* include "podmint.dnsJobSpec" (list . REMOVE) */ -}}
{{- define "podmint.dnsJobSpec" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
backoffLimit: 3
template:
  metadata:
    labels:
      {{- include "podmint.labels" (list $root "dns") | nindent 6 }}
      # A sidecar would keep the Job from ending.
      sidecar.istio.io/inject: "false"
  spec:
    {{- include "podmint.podDefaults" $root | nindent 4 }}
    serviceAccountName: podmint-dns
    restartPolicy: Never
    nodeSelector: {{- toYaml $values.nodeSelector | nindent 6 }}
    tolerations:
      - {operator: Exists, effect: NoSchedule}
    containers:
      - name: dns
        {{- include "podmint.image" $root | nindent 8 }}
        args:
          - setup
          - dns
          - --config-map={{ $values.dns.configMap }}
          # A Corefile that is someone else's must not fail the release. The log has the block to add.
          - --best-effort
          {{- if last . }}
          - --remove
          {{- else }}
          - --cluster-dns=auto
          {{- $addresses := list }}
          {{- range $values.metadataAddresses }}
          {{- if or $values.dns.ipv6 (not (contains ":" .)) }}{{ $addresses = append $addresses . }}{{ end }}
          {{- end }}
          {{- range $addresses | default $values.metadataAddresses }}
          - {{ print "--metadata-address=" . | quote }}
          {{- end }}
          {{- if eq $values.dns.mode "corefile" }}
          - --force
          {{- end }}
          {{- end }}
        terminationMessagePolicy: FallbackToLogsOnError
        resources:
          requests: {cpu: 10m, memory: 64Mi}
          limits: {memory: 128Mi}
        {{- include "podmint.unprivileged" $root | nindent 8 }}
{{- end }}

{{- if ne .Values.dns.mode "none" }}
{{- $configMap := splitList "/" .Values.dns.configMap }}
{{- $labels := include "podmint.labels" (list . "dns") }}
{{- $spec := include "podmint.dnsJobSpec" (list . .Values.uninstall) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podmint-dns
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podmint-dns
  namespace: {{ first $configMap | quote }}
  labels: {{- $labels | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ last $configMap | quote }}]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [coredns-custom]
    verbs: [get, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podmint-dns
  namespace: {{ first $configMap | quote }}
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podmint-dns}
subjects:
  - kind: ServiceAccount
    name: podmint-dns
    namespace: {{ .Release.Namespace | quote }}
---
# It is no hook, so it runs wherever manifests are applied. A Job cannot be changed, so its name
# follows its spec. It stays when done, or a GitOps controller would make it again.
apiVersion: batch/v1
kind: Job
metadata:
  name: podmint-dns-{{ sha256sum $spec | trunc 8 }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    # For an image that Kustomize changes after the name was fixed.
    kustomize.toolkit.fluxcd.io/force: enabled
spec: {{- $spec | nindent 2 }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: podmint-dns-remove
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "-10"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  activeDeadlineSeconds: 120
  {{- include "podmint.dnsJobSpec" (list . true) | nindent 2 }}
{{- end }}
