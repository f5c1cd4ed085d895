{{- $exposed := include "podmint.adminExposed" . }}
{{- /* The second is cri-dockerd's. The first is made if missing, so that a node's first pod is seen at once. */}}
{{- $cniFolders := compact (list .Values.cniCache) | default (list "/var/lib/cni/results" "/var/lib/cni/cache") }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: podmint
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "podmint.labels" (list . "daemon") | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "podmint.selector" "daemon" | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    {{- if .Values.uninstall }}
    # The old daemon must end first, or it would put the rules back.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 100%}
    {{- else }}
    rollingUpdate: {maxSurge: {{ .Values.maxSurge }}, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels: {{- merge (include "podmint.labels" (list . "daemon") | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "podmint.podDefaults" . | nindent 6 }}
      serviceAccountName: podmint
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- if .Values.provider }}
      # Google's names need no search through the cluster's domains.
      dnsConfig:
        options: [{name: ndots, value: "2"}]
      {{- end }}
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
        # It declares no ports: on the host's network they would keep its successor off the node.
        - name: podmint
          {{- include "podmint.image" . | nindent 10 }}
          args:
            - serve
            - --intercept=nftables
            - --ready-file=/run/podmint/ready
            - --admin-listen={{ empty $exposed | ternary "127.0.0.1" "[$(NODE_ADDRESS)]" }}:{{ .Values.admin.port }}
            {{- include "podmint.siteArgs" . | nindent 12 }}
            {{- if .Values.provider }}
            - {{ print "--provider=" .Values.provider | quote }}
            {{- with .Values.stsUrl }}
            - {{ print "--sts-url=" . | quote }}
            {{- end }}
            {{- with .Values.iamCredentialsUrl }}
            - {{ print "--iam-credentials-url=" . | quote }}
            {{- end }}
            {{- else }}
            - --sts-url=http://podmint-sts.{{ .Release.Namespace }}.svc
            {{- end }}
            {{- if .Values.offline }}
            - --offline
            {{- end }}
            {{- if not (kindIs "invalid" .Values.passThrough) }}
            {{- range .Values.passThrough }}
            - --pass-through={{ . }}
            {{- else }}
            - --pass-through-nobody
            {{- end }}
            {{- end }}
            {{- range .Values.metadataAddresses }}
            - {{ print "--metadata-address=" . | quote }}
            {{- end }}
            {{- range .Values.skipGuards }}
            - --skip-guard={{ . }}
            {{- end }}
            {{- with .Values.cniCache }}
            - --cni-cache={{ . }}
            {{- end }}
            {{- if .Values.hostNetworkPods }}
            - --host-network-pods
            {{- end }}
            {{- range .Values.allowHosts }}
            - --allow-host={{ . }}
            {{- end }}
            - --cluster-dns=auto
            - --token-cache={{ .Values.tokenCache }}
            - --max-connections={{ .Values.maxConnections }}
            - --log-level={{ .Values.logLevel }}
          env:
            - name: PODMINT_NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NODE_ADDRESS
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            # `podmint uninstall` patches this.
            - name: PODMINT_UNINSTALL
              value: {{ .Values.uninstall | quote }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          # In an upgrade the old daemon still holds the admin port, and would answer for the new one.
          startupProbe:
            exec: {command: [test, -e, /run/podmint/ready]}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 600
          {{- range $probe, $path := dict "readinessProbe" "/readyz" "livenessProbe" "/healthz" }}
          {{ $probe }}:
            httpGet:
              {{- if not $exposed }}
              host: 127.0.0.1
              {{- end }}
              port: {{ $.Values.admin.port }}
              path: {{ $path }}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: {{ eq $probe "livenessProbe" | ternary 12 3 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            # The CNI cache is root's, and a container keeps its capabilities only as root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [NET_ADMIN, NET_BIND_SERVICE]}
            seccompProfile: {type: RuntimeDefault}
            {{- with .Values.seLinuxOptions }}
            seLinuxOptions: {{ toJson . }}
            {{- end }}
          volumeMounts:
            - {name: run, mountPath: /run/podmint}
            {{- range $index, $folder := $cniFolders }}
            - {name: cni-{{ $index }}, mountPath: {{ $folder }}, readOnly: true}
            {{- end }}
            {{- if .Values.hostNetworkPods }}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: run
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- range $index, $folder := $cniFolders }}
        - name: cni-{{ $index }}
          hostPath: {path: {{ $folder }}, type: DirectoryOrCreate}
        {{- end }}
        {{- if .Values.hostNetworkPods }}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
