image:
  # Set this to where you pushed the image that the repository's Dockerfile builds. It is required.
  repository: ""
  # The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Both are required, unless agentpools is the only controller. The cloud is aws or azure.
clusterName: ""
cloud: ""
region: ""

controllers: [nodeclasses, nodepools, nodeclaims, garbage, provisioning, disruption, expiry, interruption, metrics]
# Set this to migrate from Karpenter: nodeyard then manages its nodes and holds its lease. Stop Karpenter first.
takeOver: false
# A dry run only logs what it would do. The roles then allow no writes.
dryRun: false
# Set this to steer each pod of a batch to its planned node with a toleration. The roles then allow patching pods.
steerPods: false
logLevel: info
# List any other flags of `nodeyard run`, such as --interruption-queue=NAME.
extraArgs: []
env: []

serviceAccount:
  # Name the cloud identity here, with eks.amazonaws.com/role-arn, or azure.workload.identity/client-id.
  annotations: {}
# Workload identity on Azure requires the label azure.workload.identity/use: "true".
podLabels: {}
podAnnotations: {}
# Set this if your agent pools embed kinds other than ManagedClustersAgentPool.
extraClusterRules: []

replicas: 2
resources:
  requests: {cpu: 250m, memory: 512Mi}
  limits: {memory: 1536Mi}
priorityClassName: system-cluster-critical
# Use Default if the cluster's DNS runs on nodes that nodeyard manages.
dnsPolicy: ClusterFirst
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
