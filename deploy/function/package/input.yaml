apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inputs.nodeyard.fn.crossplane.io
spec:
  group: nodeyard.fn.crossplane.io
  scope: Namespaced
  names:
    kind: Input
    listKind: InputList
    plural: inputs
    singular: input
    categories: [crossplane]
  versions:
    - name: v1beta1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          description: The input of a pipeline step that runs function-nodeyard.
          type: object
          required: [spec]
          properties:
            apiVersion:
              type: string
            kind:
              type: string
            metadata:
              type: object
            spec:
              type: object
              required: [clusterRef]
              properties:
                clusterRef:
                  description: The key of the cluster among the composed resources, not its name.
                  type: string
                  minLength: 1
                machinePoolVersion:
                  description: The API version of the MachinePools.
                  type: string
                  enum: [v1beta2, v1beta1]
                  default: v1beta2
                providerVersion:
                  description: The release of Cluster API's provider that the objects are for, such as "1.24".
                  type: string
                providerConfigKind:
                  description: For a namespaced composite, the kind of the provider configurations that it names.
                  type: string
                  enum: [ClusterProviderConfig, ProviderConfig]
                  default: ClusterProviderConfig
