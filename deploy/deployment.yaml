apiVersion: apps/v1
kind: Deployment
metadata:
  name: windlass
  namespace: windlass-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: windlass
  template:
    metadata:
      labels:
        app.kubernetes.io/name: windlass
    spec:
      serviceAccountName: windlass
      # A Service's name could otherwise turn into a WINDLASS_* variable.
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - topologyKey: kubernetes.io/hostname
        maxSkew: 1
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: windlass
      containers:
      - name: windlass
        image: windlass
        args: [run, --listen, "0.0.0.0:8080", --log-format, json]
        env:
        - name: WINDLASS_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        - name: POD_NAME
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
        ports:
        - name: metrics
          containerPort: 8080
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 5
        # A standby is ready too, or a rolling update would never finish.
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        # The limits on content fit in this memory, however many installations render at once.
        # src/memory.rs has the sum, and docs/operations.md says when to raise it.
        resources:
          requests:
            cpu: 20m
            memory: 128Mi
          limits:
            memory: 1536Mi
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
        volumeMounts:
        - {name: charts, mountPath: /tmp}
      volumes:
      # Helm and kustomize work in this folder. It is in memory, so that no Secret reaches the node's disk.
      - name: charts
        emptyDir: {medium: Memory}
