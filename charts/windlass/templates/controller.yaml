{{- /* Helm removes a value that is set to null, and its default with it. */}}
{{- $values := merge (deepCopy .Values) (dict "nodeSelector" dict "proxy" dict "extraArgs" list "podLabels" dict "podAnnotations" dict) }}
{{- with $values.caBundle }}{{ $_ := set $values.podAnnotations "windlass.dev/ca-bundle" (sha256sum .) }}{{ end }}
{{- $names := list }}
{{- $selectors := list }}
{{- range $values.shards | default (list dict) }}
{{- $name := list "windlass" .name | compact | join "-" }}
{{- if has $name $names }}{{ fail (printf "two shards are named %s" .name) }}{{ end }}
{{- if has .selector $selectors }}{{ fail (printf "two shards select %s" .selector) }}{{ end }}
{{- $names = append $names $name }}
{{- $selectors = append $selectors .selector }}
{{- $selector := include "windlass.selector" . | fromYaml | toJson }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ $selector }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels: {{ $selector }}
  template:
    metadata:
      labels: {{ merge (fromJson $selector) $values.podLabels | toJson }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: windlass
      enableServiceLinks: false
      nodeSelector: {{ merge (dict "kubernetes.io/os" "linux") $values.nodeSelector | toJson }}
      {{- with $values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with $values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with $values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels: {{ $selector }}
      containers:
      - name: windlass
        {{- with $values.image }}
        image: {{ print .repository (ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest) (empty .digest)) | toJson }}
        {{- end }}
        {{- $args := list "run" "--listen" "0.0.0.0:8080" "--log-format" "json" }}
        {{- with .selector }}{{ $args = append $args (print "--selector=" .) }}{{ end }}
        args: {{ concat $args $values.extraArgs | toJson }}
        env:
        - name: WINDLASS_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        {{- range $variable, $value := dict "HTTPS_PROXY" $values.proxy.https "HTTP_PROXY" $values.proxy.http "NO_PROXY" $values.proxy.noProxy }}
        {{- with $value }}
        {{- /* Kubernetes reads $$ as $, and $(NAME) as a variable. */}}
        - {name: {{ $variable }}, value: {{ replace "$" "$$" . | toJson }}}
        {{- end }}
        {{- end }}
        {{- if $values.caBundle }}
        - {name: SSL_CERT_DIR, value: "/etc/ssl/certs:/etc/windlass/ca"}
        {{- end }}
        {{- range $values.extraEnv }}
        - {{ toJson . }}
        {{- end }}
        ports:
        - name: metrics
          containerPort: 8080
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        resources: {{ toJson $values.resources }}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: charts, mountPath: /tmp}
        {{- if $values.caBundle }}
        - {name: ca-bundle, mountPath: /etc/windlass/ca, readOnly: true}
        {{- end }}
      volumes:
      - name: charts
        emptyDir: {medium: Memory}
      {{- if $values.caBundle }}
      - name: ca-bundle
        configMap: {name: windlass-ca-bundle}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{ $selector }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $selector }}
{{- end }}
