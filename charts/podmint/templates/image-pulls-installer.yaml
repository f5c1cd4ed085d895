{{- $pulls := .Values.imagePulls }}
{{- if or (eq $pulls.plugin "remove") (and $pulls.enabled (eq $pulls.plugin "install")) }}
{{- $remove := or .Values.uninstall (eq $pulls.plugin "remove") }}
{{- if not (or $remove $pulls.matchImages (and .Values.provider (not $pulls.passToken))) }}
  {{- fail "imagePulls.matchImages is needed offline and with passToken: Google's registries accept only Google's tokens" }}
{{- end }}
{{- $labels := include "podmint.labels" (list . "image-pulls") }}
{{- /* A file is replaced by a rename, so its folder is mounted. */}}
{{- $configFolder := regexMatch "\\.(json|ya?ml)$" $pulls.config | ternary (dir $pulls.config) $pulls.config }}
{{- $folders := list (clean $pulls.binDir) (clean $configFolder) | uniq }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podmint-image-pulls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podmint-image-pulls
  labels: {{- $labels | nindent 4 }}
rules:
  # For the kubelet's version.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podmint-image-pulls
  labels: {{- $labels | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podmint-image-pulls}
subjects:
  - kind: ServiceAccount
    name: podmint-image-pulls
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: podmint-image-pulls
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "podmint.selector" "image-pulls" | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # The plugin does not need this pod, but two installers must not work on one node at once.
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxSurge }}}
  template:
    metadata:
      labels: {{- $labels | nindent 8 }}
    spec:
      {{- include "podmint.podDefaults" . | nindent 6 }}
      serviceAccountName: podmint-image-pulls
      # To read the kubelet's command line.
      hostPID: true
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      tolerations:
        - operator: Exists
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: podmint
          {{- include "podmint.image" . | nindent 10 }}
          command:
            - sh
            - -ec
            # The files that hold the kubelet's flags are out of sight here, hence the placeholder.
            - |
              if [ "$PODMINT_UNINSTALL" = true ]; then
                podmint node uninstall --only=plugin --keep-placeholder
              else
                podmint node install "$@"
              fi
              touch /run/podmint/done
              exec sleep infinity
            - sh
          args:
            - --require-service-account={{ $pulls.requireServiceAccount }}
            {{- $flags := pick $pulls "audience" "username" "cacheType" }}
            {{- if $pulls.passToken }}
            - --pass-token
            {{- else if .Values.provider }}
            {{- $flags = merge $flags (pick .Values "provider" "stsUrl" "iamCredentialsUrl") }}
            {{- else }}
            - --sts-url=http://podmint-sts.{{ .Release.Namespace }}.svc
            - --cluster-dns=auto
            {{- include "podmint.siteArgs" . | nindent 12 }}
            {{- end }}
            {{- range $name, $value := $flags }}
            {{- if $value }}
            - {{ printf "--%s=%s" (kebabcase $name) $value | quote }}
            {{- end }}
            {{- end }}
            {{- range $pulls.matchImages }}
            - {{ print "--match-image=" . | quote }}
            {{- end }}
            {{- range $pulls.requiredAnnotations }}
            - {{ print "--required-annotation=" . | quote }}
            {{- end }}
            {{- range $pulls.optionalAnnotations }}
            - {{ print "--optional-annotation=" . | quote }}
            {{- end }}
            {{- range $name, $value := $pulls.env }}
            {{- /* Kubernetes would expand $(NAME) and halve $$. */}}
            - {{ printf "--env=%s=%s" $name $value | replace "$" "$$" | quote }}
            {{- end }}
          env:
            - name: PODMINT_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - {name: PODMINT_ROOT, value: /host}
            - {name: PODMINT_BIN_DIR, value: {{ $pulls.binDir | quote }}}
            - {name: PODMINT_CONFIG, value: {{ $pulls.config | quote }}}
            # `podmint uninstall` patches this.
            - {name: PODMINT_UNINSTALL, value: {{ $remove | quote }}}
          startupProbe:
            exec: {command: [test, -e, /run/podmint/done]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            # It works for a few seconds, then sleeps.
            requests: {cpu: 1m, memory: 8Mi}
            limits: {memory: 256Mi}
          securityContext:
            runAsUser: 0
            runAsGroup: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
            # Under SELinux, an ordinary container may not write to the node's folders.
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: run, mountPath: /run/podmint}
            {{- range $index, $folder := $folders }}
            - {name: node-{{ $index }}, mountPath: {{ print "/host" $folder | quote }}}
            {{- end }}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- range $index, $folder := $folders }}
        - name: node-{{ $index }}
          hostPath: {path: {{ $folder | quote }}, type: DirectoryOrCreate}
        {{- end }}
{{- end }}
