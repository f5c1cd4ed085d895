{{- $labels := merge (deepCopy .Values.monitoring.labels) (include "podmint.labels" (list . "monitoring") | fromYaml) }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: podmint
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "podmint.selector" "daemon" | nindent 6 }}
  podMetricsEndpoints:
    # The daemon declares no port, so the address is put together here: IPv4, then IPv6.
    - path: /metrics
      relabelings:
        - sourceLabels: [__meta_kubernetes_pod_host_ip]
          regex: ([^:]+)
          targetLabel: __address__
          replacement: ${1}:{{ .Values.admin.port }}
        - sourceLabels: [__meta_kubernetes_pod_host_ip]
          regex: (.*:.*)
          targetLabel: __address__
          replacement: "[${1}]:{{ .Values.admin.port }}"
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: instance
        - targetLabel: job
          replacement: podmint
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: podmint
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "files/alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podmint-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- merge (deepCopy $labels) (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  podmint.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
