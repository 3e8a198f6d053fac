# These objects describe an autoscaled AKS agent pool under Cluster API.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: demo-workers
  labels:
    cluster.x-k8s.io/cluster-name: demo
spec:
  clusterName: demo
  replicas: 3
  template:
    spec:
      clusterName: demo
      version: v1.33.4
      bootstrap:
        dataSecretName: ""
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureASOManagedMachinePool
        name: demo-workers
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureASOManagedMachinePool
metadata:
  name: demo-workers
spec:
  resources:
    - apiVersion: containerservice.azure.com/v1api20240901
      kind: ManagedClustersAgentPool
      metadata:
        name: demo-workers
      spec:
        azureName: workers
        owner:
          name: demo
        mode: User
        vmSize: Standard_D4s_v5
        enableAutoScaling: true
        minCount: 1
        maxCount: 10
