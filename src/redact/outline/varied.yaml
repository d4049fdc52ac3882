# The tests put a secret in place of each string. It may stay only where the string starts with +.
apiVersion: v1
kind: Pod
metadata:
  name: +name
  namespace: +namespace
  labels: {app: +label, app.kubernetes.io/name: +label, owner: label}
  annotations: {note: annotation, kubectl.kubernetes.io/last-applied-configuration: applied}
spec:
  nodeName: +node
  hostname: hostname
  nodeSelector: {kubernetes.io/os: +os, rack: selector}
  tolerations: [{key: +taint, effect: +effect, value: toleration}]
  initContainers: [{name: +init, image: +image, command: [program], args: [argument]}]
  containers:
    - name: +container
      image: +image
      command: [shell, script]
      args: argument-outside-a-list
      env:
        - {name: +variable, value: value}
        - {name: +variable, valueFrom: {secretKeyRef: {name: +secret, key: +key}}}
      evn: [{name: misspelt, value: misspelt}]
      resources: {limits: {cpu: +quantity}, env: [{name: indented, value: indented}]}
      lifecycle: {postStart: {exec: {command: [hook]}}}
      livenessProbe: {exec: {command: [probe]}}
      readinessProbe: {httpGet: {path: +path, httpHeaders: [{name: header, value: header}]}}
      volumeMounts: [{name: +volume, mountPath: +path}]
  volumes:
    - {name: +volume, hostPath: {path: +path}}
    - {name: +volume, csi: {driver: driver, volumeAttributes: {login: attribute}}}
    - {name: +volume, flexVolume: {options: {name: option}}}
    - {name: +volume, gitRepo: {repository: repository}}
status:
  phase: +phase
  conditions: [{type: +type, reason: +reason, message: +message, detail: detail}]
  containerStatuses: [{name: +container, state: {waiting: {reason: +reason, message: +message}}}]
---
apiVersion: batch/v1
kind: CronJob
spec:
  jobTemplate:
    spec:
      template:
        metadata: {annotations: {note: annotation}}
        spec: {containers: [{name: +container, args: [argument], env: [{value: value}]}]}
---
apiVersion: apps/v1
kind: Deployment
spec:
  selector: {matchLabels: {app: +label, other: label}}
  template: {spec: {containers: [{image: +image, command: [program]}]}}
---
apiVersion: v1
kind: ConfigMap
data: {name: value, image: value, message: value, install-config: no-document}
binaryData: {file: binary}
---
apiVersion: v1
kind: Secret
metadata: {name: +name, annotations: {token: annotation}}
type: +type
data: {name: value}
stringData: {type: value}
dtaa: {name: value}
---
apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Service, spec: {clusterIP: +address, loadBalancerClass: class}}
  - {apiVersion: v1, kind: Secrt, stringData: {name: value}}
  - {apiVersion: v1, kind: SecretList, items: [{data: {name: value}}]}
---
apiVersion: v1
kind: Config
clusters: [{name: +cluster, cluster: {server: +server, certificate-authority-data: authority}}]
users: [{name: +user, user: {username: user, exec: {command: program, env: [{name: variable}]}}}]
---
apiVersion: example.test/v1
kind: Pod
metadata: {name: +name}
spec: {name: field, image: field, containers: [{name: field}], conditions: [{message: field}]}
status: {url: field, conditions: [{type: +type, message: +message}]}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
spec:
  group: +group
  conversion: {webhook: {clientConfig: {caBundle: bundle}}}
  versions:
    - name: +version
      schema:
        openAPIV3Schema:
          description: description
          properties: {type: {type: +type, default: default, example: example, enum: [choice]}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
  - name: +webhook
    clientConfig: {service: {name: +service}, caBundle: bundle}
    matchConditions: [{expression: expression}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
roleRef: {name: +role}
subjects: [{name: +subject}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
parameters: {user: parameter}
mountOptions: [option]
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfig
spec:
  kernelArguments: [argument]
  config:
    ignition: {version: +version}
    passwd: {users: [{name: user, passwordHash: hash}]}
    storage: {files: [{path: +path, contents: {source: source}}], luks: [{keyFile: {source: key}}]}
    systemd: {units: [{name: +unit, contents: unit, dropins: [{contents: drop-in}]}]}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
bootstrapTokens: [{token: token, description: description}]
certificateKey: key
---
apiVersion: kubeadm.k8s.io/v1beta3
kind: ClusterConfiguration
controlPlaneEndpoint: +endpoint
apiServer: {extraArgs: {audit-log-mode: +flag, oidc-client-secret: flag}, extraEnvs: [{value: value}]}
---
apiVersion: template.openshift.io/v1
kind: Template
parameters: [{name: parameter, value: parameter}]
objects: [{apiVersion: v1, kind: ConfigMap, data: {a: value}}]
