{{- /* Values that contradict each other. A schema could refuse them too, but not say why. */}}
{{- if .Values.provider }}
  {{- if .Values.offline }}
    {{- fail "provider and offline exclude each other" }}
  {{- end }}
  {{- if not (kindIs "invalid" .Values.policy) }}
    {{- fail "policy is for offline use; with a provider, Google's IAM decides" }}
  {{- end }}
{{- else }}
  {{- if or .Values.stsUrl .Values.iamCredentialsUrl }}
    {{- fail "stsUrl and iamCredentialsUrl need a provider" }}
  {{- end }}
  {{- if and (or .Values.projectId .Values.projectNumber) (not .Values.offline) }}
    {{- fail "projectId and projectNumber need a provider; to use them without Google, set offline=true" }}
  {{- end }}
{{- end }}
