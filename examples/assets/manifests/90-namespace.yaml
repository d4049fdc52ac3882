# Namespaces and CRDs go first, whatever their files are called.
apiVersion: v1
kind: Namespace
metadata:
  name: network
