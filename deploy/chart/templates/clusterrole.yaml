{{- $on := .Values.controllers }}
{{- $plans := or (has "provisioning" $on) (has "disruption" $on) }}
{{- $writes := not .Values.dryRun }}
{{- $name := printf "%s-%s" .Release.Name .Release.Namespace }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ quote $name }}
rules:
  {{- if $writes }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}

  {{- if include "nodeyard.managesNodes" . }}
  {{- $class := get (dict "aws" "ec2nodeclasses.karpenter.k8s.aws" "azure" "aksnodeclasses.karpenter.azure.com") .Values.cloud | required "cloud must be aws or azure" | splitn "." 2 }}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodeclaims], verbs: [list, watch]}
  {{- if contains "NodeOverlay" (join " " .Values.extraArgs) }}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays], verbs: [list, watch]}
  {{- if and $writes (has "nodepools" $on) }}
  - {apiGroups: [karpenter.sh], resources: [nodeoverlays/status], verbs: [patch]}
  {{- end }}
  {{- end }}
  - {apiGroups: [{{ $class._1 }}], resources: [{{ $class._0 }}], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karpenter-leader-election]
    verbs: [list, watch{{ if and $writes .Values.takeOver }}, get, update{{ end }}]
  {{- if has "nodeclaims" $on }}
  - {apiGroups: [storage.k8s.io], resources: [volumeattachments], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumeclaims], verbs: [get]}
  {{- end }}
  {{- if $plans }}
  - {apiGroups: [""], resources: [namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [csinodes, storageclasses], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  {{- end }}
  {{- if $writes }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [patch, delete]}
  {{- if has "nodeclasses" $on }}
  - {apiGroups: [{{ $class._1 }}], resources: [{{ $class._0 }}, {{ $class._0 }}/status], verbs: [patch]}
  {{- end }}
  {{- if has "nodepools" $on }}
  - {apiGroups: [karpenter.sh], resources: [nodepools, nodepools/status], verbs: [patch]}
  {{- end }}
  {{- if or (has "nodepools" $on) $plans }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims], verbs: [create]}
  - {apiGroups: [karpenter.sh], resources: [nodepools/finalizers], verbs: [update]}
  {{- end }}
  {{- if or (has "nodeclaims" $on) (has "disruption" $on) }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/status], verbs: [patch]}
  {{- end }}
  {{- if has "nodeclaims" $on }}
  - {apiGroups: [karpenter.sh], resources: [nodeclaims/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  {{- if has "provisioning" $on }}
  - {apiGroups: [""], resources: [pods/status{{ if .Values.steerPods }}, pods{{ end }}], verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- if or (has "nodeclaims" $on) (has "garbage" $on) }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch, delete]}
  {{- else if has "disruption" $on }}
  - {apiGroups: [""], resources: [nodes], verbs: [patch]}
  {{- end }}
  {{- end }}
  {{- end }}

  {{- if has "agentpools" $on }}
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureasomanagedmachinepools], verbs: [get, list, watch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinepools, clusters], verbs: [get, list, watch]}
  - {apiGroups: [containerservice.azure.com], resources: [managedclustersagentpools], verbs: [get, list, watch]}
  - {apiGroups: [containerservice.azure.com], resources: [managedclusters], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  {{- if $writes }}
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [azureasomanagedmachinepools, azureasomanagedmachinepools/status]
    verbs: [patch]
  - {apiGroups: [infrastructure.cluster.x-k8s.io], resources: [azureasomanagedmachinepools/finalizers], verbs: [update]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinepools], verbs: [patch]}
  - {apiGroups: [containerservice.azure.com], resources: [managedclustersagentpools], verbs: [create, patch, delete]}
  {{- end }}
  {{- end }}

  {{- range .Values.extraClusterRules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ quote $name }}
{{ include "nodeyard.binds" (list . "ClusterRole" $name) }}
