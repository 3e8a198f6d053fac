{{- if not .Values.controllers }}{{ fail "controllers may not be empty" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "nodeyard.namespaced" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # No two replicas share a node, so a third may have nowhere to go.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      {{- include "nodeyard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nodeyard.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ .Release.Name | quote }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      dnsPolicy: {{ .Values.dnsPolicy | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        nodeAffinity:
          # On a node that it manages, the operator could evict itself and never be scheduled again.
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.sh/nodepool, operator: DoesNotExist}
                  - {key: karpenter.sh/registered, operator: DoesNotExist}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "nodeyard.selector" . | nindent 18 }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "nodeyard.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: operator
          image: {{ printf "%s:%s" (required "image.repository is required" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy | quote }}
          args:
            - run
            - {{ print "--controllers=" (join "," .Values.controllers) | quote }}
            - {{ print "--lease-name=" .Release.Name | quote }}
            - {{ print "--log-level=" .Values.logLevel | quote }}
            - --bind-address=*
            {{- if include "nodeyard.managesNodes" . }}
            - {{ print "--cluster-name=" (required "clusterName is required" .Values.clusterName) | quote }}
            - {{ print "--cloud=" .Values.cloud | quote }}
            {{- end }}
            {{- with .Values.region }}
            - {{ print "--region=" . | quote }}
            {{- end }}
            {{- if .Values.takeOver }}
            - --take-over
            {{- end }}
            {{- if .Values.steerPods }}
            - --steer-pods
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env: {{ toJson .Values.env }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            initialDelaySeconds: 15
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            # Python's TLS library reads a kubeconfig's certificates only from files.
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: scratch
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
