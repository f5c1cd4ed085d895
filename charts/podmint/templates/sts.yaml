{{- define "podmint.stsMetadata" -}}
metadata:
  name: podmint-sts
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podmint.labels" (list . "sts") | nindent 4 }}
{{- end }}

{{- if not (or .Values.provider .Values.uninstall) }}
{{- $secret := .Values.sts.existingSecret | default "podmint-sts-key" }}
{{- $policy := .Values.policy }}
{{- $hasPolicy := not (kindIs "invalid" $policy) }}
apiVersion: v1
kind: ServiceAccount
{{ include "podmint.stsMetadata" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "podmint.stsMetadata" . }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $secret | quote }}]
    verbs: [get]
  {{- if not .Values.sts.existingSecret }}
  # RBAC cannot hold `create` to a name; the admission policy below does.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "podmint.stsMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podmint-sts}
subjects:
  - kind: ServiceAccount
    name: podmint-sts
    namespace: {{ .Release.Namespace | quote }}
{{- if and .Values.admissionPolicy (not .Values.sts.existingSecret) }}
---
# A Secret of the type service-account-token would be filled with another account's token.
{{ include "podmint.policyHead" (list . "podmint-sts" "podmint-sts-key") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}
  validations:
    - expression: object.metadata.name == '{{ $secret }}' && object.type == 'Opaque'
      message: podmint-sts may create its own key alone
---
{{ include "podmint.policyBinding" (list . "podmint-sts-key") }}
{{- end }}
{{- if $hasPolicy }}
---
apiVersion: v1
kind: ConfigMap
{{ include "podmint.stsMetadata" . }}
data:
  policy.yaml: {{ kindIs "string" $policy | ternary $policy (toYaml $policy) | quote }}
{{- end }}
---
apiVersion: v1
kind: Service
{{ include "podmint.stsMetadata" . }}
spec:
  selector: {{- include "podmint.selector" "sts" | nindent 4 }}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
{{ include "podmint.stsMetadata" . }}
spec:
  replicas: {{ .Values.sts.replicas }}
  selector:
    matchLabels: {{- include "podmint.selector" "sts" | nindent 6 }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  template:
    metadata:
      labels: {{- include "podmint.labels" (list . "sts") | nindent 8 }}
      {{- if $hasPolicy }}
      annotations:
        # So that `helm upgrade --wait` ends with the new policy in force, or fails on a broken one.
        checksum/policy: {{ toJson $policy | sha256sum }}
      {{- end }}
    spec:
      {{- include "podmint.podDefaults" . | nindent 6 }}
      serviceAccountName: podmint-sts
      nodeSelector: {{- toYaml .Values.sts.nodeSelector | nindent 8 }}
      {{- with .Values.sts.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: sts
          {{- include "podmint.image" . | nindent 10 }}
          args:
            - sts
            # Both IP versions, and loopback for `kubectl port-forward`.
            - --listen=[::]:9890
            - --admin-listen=[$(POD_ADDRESS)]:9891
            - --key-secret={{ .Release.Namespace }}/{{ $secret }}
            {{- include "podmint.siteArgs" . | nindent 12 }}
            {{- if $hasPolicy }}
            - --policy=/etc/podmint/policy.yaml
            {{- end }}
            - --log-level={{ .Values.logLevel }}
          env:
            - name: POD_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: http, containerPort: 9890}
            - {name: admin, containerPort: 9891}
          startupProbe:
            httpGet: {port: admin, path: /readyz}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {port: admin, path: /readyz}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {port: admin, path: /healthz}
            timeoutSeconds: 5
            failureThreshold: 6
          # Time for kube-proxy to stop sending connections here.
          lifecycle:
            preStop: {sleep: {seconds: 2}}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.sts.resources | nindent 12 }}
          {{- include "podmint.unprivileged" . | nindent 10 }}
          {{- if $hasPolicy }}
          volumeMounts:
            - {name: policy, mountPath: /etc/podmint, readOnly: true}
      volumes:
        - name: policy
          configMap: {name: podmint-sts}
          {{- end }}
{{- end }}
