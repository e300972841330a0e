image:
  # scripts/release puts the published repository here.
  repository: windlass
  # By default the chart's appVersion.
  tag: ""
  # Takes the place of the tag, as in sha256:...
  digest: ""
  pullSecrets: []

# Of each shard. One leads, and the others stand by.
replicas: 2

# docs/operations.md says what the memory limit is made of, and when to raise it.
resources:
  requests:
    cpu: 20m
    memory: 128Mi
  limits:
    memory: 1536Mi

# One Deployment for each entry, such as {name: a, selector: shard=a}. Every resource must match exactly one selector.
shards: []

monitoring:
  # A ServiceMonitor, alerts and a dashboard. They need prometheus-operator's CRDs.
  enabled: false
  # Added to these three, for a Prometheus that selects by label.
  labels: {}

# Certificate authorities in PEM, trusted for sources beside the system's.
caBundle: ""

proxy:
  https: ""
  http: ""
  noProxy: ""

# More arguments of `windlass run` and more variables, such as --mirror or a proxy's password from a Secret.
extraArgs: []
extraEnv: []

podLabels: {}
podAnnotations: {}

nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
