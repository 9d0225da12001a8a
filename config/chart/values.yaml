image:
  # Required: where you pushed the operator's image.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  # Pins the image, as sha256:...
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Namespaces to watch, each with a Role. Empty means all of them, with a ClusterRole.
watchNamespaces: []
# How often each topology is compared with its broker.
resyncInterval: 30s
# debug, info or warn.
logLevel: info
# One replica leads and the others stand by. Retries go on with none.
replicas: 1

crds:
  # Install and upgrade the CRD. Uninstalling never removes it.
  install: true
rbac:
  # Let holders of the built-in view, edit and admin roles use RetryTopologies.
  aggregate: true

# These two need the Prometheus operator's CRDs. Set the labels that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests:
    cpu: 10m
    memory: 32Mi
  limits:
    # Leaves room for large replies from brokers, and for tenants that use up their limits.
    memory: 256Mi

env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
topologySpreadConstraints: []
