# No file defines this kind. The network operator does, once it runs on a master.
apiVersion: network.example.com/v1
kind: AddressPool
metadata:
  name: ingress
spec:
  range: 192.0.2.0/28
