# Valid objects for mutation. Each agent pool is checked inside an AzureASOManagedMachinePool, and submitted alone.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureManagedMachinePool
metadata: {name: full, labels: {team: a}}
spec:
  mode: User
  name: web
  sku: Standard_D4ds_v5
  additionalTags: {cost: "7"}
  asoManagedClustersAgentPoolPatches: ['{"spec": {"osSKU": "AzureLinux"}}']
  availabilityZones: ["1", "2"]
  maxPods: 60
  nodeLabels: {team: a}
  osDiskSizeGB: 64
  scaleSetPriority: Spot
  spotMaxPrice: "0.5"
  scaling: {minSize: 1, maxSize: 5}
  taints: [{key: dedicated, value: web, effect: NoSchedule}]
  kubeletConfig:
    cpuManagerPolicy: static
    cpuCfsQuotaPeriod: 100ms
    failSwapOn: false
    allowedUnsafeSysctls: [net.*]
    imageGcHighThreshold: 85
  linuxOSConfig:
    swapFileSizeMB: 1500
    transparentHugePageDefrag: defer
    sysctls: {netIpv4IPLocalPortRange: 32000 60000, netIpv4TCPkeepaliveIntvl: 30, vmSwappiness: 10}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureManagedMachinePool
metadata: {name: plain}
spec: {mode: System, sku: Standard_D4ds_v5, osType: Linux, spotMaxPrice: -1, linuxOSConfig: {sysctls: {}}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1alpha1
kind: AzureASOManagedMachinePool
metadata: {name: outer}
spec:
  providerIDList: [azure:///a]
  resources:
    - apiVersion: containerservice.azure.com/v1api20240901
      kind: ManagedClustersAgentPool
      metadata: {name: inner}
      spec: {owner: {name: prod}}
---
apiVersion: containerservice.azure.com/v1api20210501
kind: ManagedClustersAgentPool
metadata: {name: first}
spec:
  owner: {name: prod}
  azureName: web
  osSKU: Ubuntu
  vnetSubnetIDReference: {armId: /subscriptions/s/resourceGroups/g/providers/Microsoft.Network/virtualNetworks/n/subnets/a}
  upgradeSettings: {maxSurge: "1"}
  linuxOSConfig: {sysctls: {netIpv4TcpkeepaliveIntvl: 5}}
---
apiVersion: containerservice.azure.com/v1api20230201
kind: ManagedClustersAgentPool
metadata: {name: second}
spec:
  owner: {name: prod}
  osSKU: Ubuntu
  workloadRuntime: OCIContainer
  creationData: {sourceResourceReference: {group: a, kind: B, name: c}}
  powerState: {code: Running}
  upgradeSettings: {}
---
apiVersion: containerservice.azure.com/v1api20231001
kind: ManagedClustersAgentPool
metadata: {name: third, annotations: {a: b}}
spec:
  owner: {armId: /subscriptions/s/resourceGroups/g/providers/Microsoft.ContainerService/managedClusters/prod}
  azureName: web
  vmSize: Standard_D4ds_v5
  count: 2
  nodeLabels: {team: a}
  nodeTaints: [a=b:NoSchedule]
  kubeletConfig: {containerLogMaxFiles: 2}
  upgradeSettings: {drainTimeoutInMinutes: 30}
  networkProfile: {allowedHostPorts: [{portStart: 1, portEnd: 2, protocol: TCP}]}
---
apiVersion: containerservice.azure.com/v1api20231102preview
kind: ManagedClustersAgentPool
metadata: {name: fourth}
spec:
  owner: {name: prod}
  osSKU: Mariner
  type: VirtualMachines
  gpuProfile: {installGPUDriver: true}
  securityProfile: {sshAccess: Disabled}
  virtualMachinesProfile: {scale: {manual: [{count: 1, sizes: [Standard_D4ds_v5]}]}}
---
apiVersion: containerservice.azure.com/v1api20240402preview
kind: ManagedClustersAgentPool
metadata: {name: fifth}
spec:
  owner: {name: prod}
  mode: Gateway
  gatewayProfile: {publicIPPrefixSize: 30}
  nodeInitializationTaints: [a=b:NoSchedule]
  upgradeSettings: {undrainableNodeBehavior: Cordon}
  virtualMachinesProfile: {scale: {autoscale: [{minCount: 1, maxCount: 2, sizes: [Standard_D4ds_v5]}]}}
---
apiVersion: containerservice.azure.com/v1api20240901
kind: ManagedClustersAgentPool
metadata: {name: sixth}
spec:
  owner: {name: prod}
  azureName: web
  mode: User
  vmSize: Standard_D4ds_v5
  availabilityZones: ["1"]
  enableAutoScaling: true
  osDiskSizeGB: 64
  scaleSetPriority: Spot
  spotMaxPrice: 0.5
  tags: {cost: "7"}
  securityProfile: {enableVTPM: true}
  linuxOSConfig: {sysctls: {netNetfilterNfConntrackMax: 131072}}
  operatorSpec: {configMapExpressions: [{name: a, key: b, value: c}]}
---
apiVersion: containerservice.azure.com/v1api20250801
kind: ManagedClustersAgentPool
metadata: {name: seventh}
spec:
  owner: {name: prod}
  osSKU: AzureLinux3
  orchestratorVersion: 1.33.4
  gpuProfile: {driver: None}
  windowsProfile: {}
  upgradeSettings: {maxUnavailable: "1", nodeSoakDurationInMinutes: 5}
  networkProfile: {applicationSecurityGroupsReferences: [{armId: /subscriptions/s}], nodePublicIPTags: [{tag: a}]}
  virtualMachineNodesStatus: [{count: 1}]
  virtualMachinesProfile: {scale: {manual: [{count: 1, size: Standard_D4ds_v5}]}}
