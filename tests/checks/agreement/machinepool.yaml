apiVersion: cluster.x-k8s.io/v1beta1
kind: MachinePool
metadata: {name: old, annotations: {cluster.x-k8s.io/replicas-managed-by: external-autoscaler}}
spec:
  clusterName: prod
  replicas: 3
  minReadySeconds: 10
  failureDomains: [us-east-1a]
  template:
    metadata: {labels: {team: web}}
    spec:
      clusterName: prod
      version: v1.33.0
      nodeDrainTimeout: 5m
      bootstrap:
        configRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: EKSConfig, name: old}
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSManagedMachinePool, name: old}
      readinessGates: [{conditionType: example.com/Ready}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata: {name: new}
spec:
  clusterName: prod
  replicas: 3
  failureDomains: [us-east-1a]
  template:
    metadata: {annotations: {note: web}}
    spec:
      clusterName: prod
      version: v1.33.0
      minReadySeconds: 10
      deletion: {nodeDrainTimeoutSeconds: 300}
      bootstrap:
        dataSecretName: ""
        configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: NodeadmConfig, name: new}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSManagedMachinePool, name: new}
      readinessGates: [{conditionType: Ready, polarity: Positive}]
      taints: [{key: dedicated, value: web, effect: NoSchedule, propagation: Always}]
