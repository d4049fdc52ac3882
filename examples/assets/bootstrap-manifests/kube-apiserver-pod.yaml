# Stands for the temporary control plane. The demo has no kubelet, so nothing runs this pod.
apiVersion: v1
kind: Pod
metadata:
  name: bootstrap-kube-apiserver
  namespace: kube-system
spec:
  hostNetwork: true
  containers:
    - name: kube-apiserver
      image: localhost/kube-apiserver:demo
