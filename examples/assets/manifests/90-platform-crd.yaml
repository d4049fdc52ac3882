apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: platforms.demo.example.com
spec:
  group: demo.example.com
  scope: Cluster
  names:
    kind: Platform
    plural: platforms
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                provider:
                  type: string
            status:
              type: object
              properties:
                apiURL:
                  type: string
                discoveryDomain:
                  type: string
                cloud:
                  type: object
                  required: [region]
                  properties:
                    region:
                      type: string
                    resourceGroup:
                      type: string
                      pattern: ^rg-[a-z0-9]+$
