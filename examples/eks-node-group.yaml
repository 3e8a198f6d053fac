# An EKS managed node group under Cluster API. The control plane gives the region and the Kubernetes version.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: prod
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: AWSManagedControlPlane, name: prod}
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSManagedCluster, name: prod}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: AWSManagedControlPlane
metadata:
  name: prod
spec:
  region: eu-west-1
  version: v1.34.0
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: web
spec:
  clusterName: prod
  replicas: 3
  template:
    spec:
      clusterName: prod
      version: v1.34.0
      bootstrap: {dataSecretName: ""}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSManagedMachinePool, name: web}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSManagedMachinePool
metadata:
  name: web
spec:
  amiType: AL2023_ARM_64_STANDARD
  instanceType: m7g.xlarge
  diskSize: 50
  scaling: {minSize: 2, maxSize: 10}
  labels: {example.com/team: web}
