apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSManagedMachinePool
metadata: {name: plain, labels: {team: web}}
spec:
  eksNodegroupName: web
  instanceType: m5.large
  amiType: AL2023_x86_64_STANDARD
  amiVersion: 1.33.0-20250701
  capacityType: spot
  diskSize: 50
  scaling: {minSize: 1, maxSize: 5}
  availabilityZones: [us-east-1a, us-east-1b]
  availabilityZoneSubnetType: private
  subnetIDs: [subnet-1]
  labels: {team: web}
  taints: [{key: dedicated, value: web, effect: no-schedule}]
  additionalTags: {owner: web}
  roleName: nodes
  roleAdditionalPolicies: ["arn:aws:iam::aws:policy/AmazonSSMManagedInstanceCore"]
  remoteAccess: {sshKeyName: ops, sourceSecurityGroups: [sg-1], public: false}
  updateConfig: {maxUnavailablePercentage: 25}
  nodeRepairConfig: {enabled: true}
  lifecycleHooks:
    - {name: drain, lifecycleTransition: "autoscaling:EC2_INSTANCE_TERMINATING", heartbeatTimeout: 5m, defaultResult: CONTINUE}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSManagedMachinePool
metadata: {name: templated}
spec:
  amiType: CUSTOM
  updateConfig: {maxUnavailable: 2}
  awsLaunchTemplate:
    name: web
    instanceType: m6g.large
    ami: {id: ami-1, eksLookupType: AmazonLinux2023}
    rootVolume: {size: 50, type: gp3, iops: 3000, throughput: 125, encrypted: true}
    nonRootVolumes: [{deviceName: /dev/xvdb, size: 100}]
    additionalSecurityGroups: [{id: sg-1}, {filters: [{name: "tag:team", values: [web]}]}]
    instanceMetadataOptions: {httpTokens: required, httpPutResponseHopLimit: 2}
    privateDnsName: {hostnameType: ip-name, enableResourceNameDnsARecord: true}
    enclaveOptions: {enabled: true}
    marketType: OnDemand
    spotMarketOptions: {maxPrice: "0.1"}
    capacityReservationPreference: Open
