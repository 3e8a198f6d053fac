apiVersion: meta.pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-nodeyard
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: Presents existing EKS node groups and AKS agent pools as observe-only Cluster API objects.
spec:
  crossplane:
    version: ">=v1.17.2"
