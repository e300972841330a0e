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

# docs/operations.md says when to raise the memory limit.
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

# HTTPS_PROXY, HTTP_PROXY and NO_PROXY.
proxy:
  https: ""
  http: ""
  noProxy: ""

# More arguments of `windlass run` and more variables, such as --mirror or a proxy's password from a Secret.
extraArgs: []
extraEnv: []

# Added to the pods.
podLabels: {}
podAnnotations: {}

# Where the pods run.
nodeSelector: {}
affinity: {}
tolerations: []
priorityClassName: ""
