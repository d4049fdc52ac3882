# The empty-status fault: a Go program never set resourceGroup and so wrote "", which the CRD's
# pattern refuses. pilotlight leaves that field out, and keeps the "" that the schema accepts.
apiVersion: demo.example.com/v1
kind: Platform
metadata:
  name: cluster
spec:
  provider: ExampleCloud
status:
  apiURL: https://api.demo.example.com:6443
  discoveryDomain: ""
  cloud:
    region: north-1
    resourceGroup: ""
