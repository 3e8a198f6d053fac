"""Converts agent pools into Cluster API objects or Karpenter manifests, and says what that loses."""
