apiVersion: v1
kind: ServiceAccount
metadata:
  name: network-operator
  namespace: network
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: network-settings
  namespace: network
data:
  podRange: 10.128.0.0/14
