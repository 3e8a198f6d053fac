"""Where the rules' source links start. Links into a repository name a tag, so that they keep their meaning."""

KARPENTER = "https://github.com/kubernetes-sigs/karpenter/blob/v1.14.1"
KARPENTER_AWS = "https://github.com/aws/karpenter-provider-aws/blob/v1.14.1"
# The controller's own validation of `spec.kubelet` came after v1.14.1, so these links name a commit.
KARPENTER_AWS_MAIN = "https://github.com/aws/karpenter-provider-aws/blob/1d927085dd81a9df9301e613f371dac5b4d16bfe"
KARPENTER_AZURE = "https://github.com/Azure/karpenter-provider-azure/blob/v1.14.2"
# karpenter.sh serves only recent releases, so links to its pages go to their source.
KARPENTER_DOCS = f"{KARPENTER_AWS}/website/content/en/docs"
CLUSTER_API = "https://github.com/kubernetes-sigs/cluster-api/blob/v1.12.0"
CLUSTER_API_AWS = "https://github.com/kubernetes-sigs/cluster-api-provider-aws/blob/v2.11.1"
CLUSTER_API_AZURE = "https://github.com/kubernetes-sigs/cluster-api-provider-azure/blob/v1.26.0"
EKS_AMI = "https://github.com/awslabs/amazon-eks-ami/blob/v20260724"
KUBERNETES_DOCS = "https://kubernetes.io/docs"
AWS_DOCS = "https://docs.aws.amazon.com"
AZURE_DOCS = "https://learn.microsoft.com/en-us/azure"
