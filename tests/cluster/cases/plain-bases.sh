# The two example bases without kubeadm: the kubelet runs a static pod, and serves no API.

runs_a_static_pod() { # SYSTEM HOST
    local config=$desk/demo/$2.ign
    system=$1
    install -D "$source_folder/ignition/$system.ign" "$config"
    download_from_the_switch "$config"
    provision "$2"
    # What the rig's machine needs, of all that a kubelet's config can say.
    sed '1,/^kind: KubeletConfiguration/d' "$here/kubeadm.yaml" >>"$2/etc/kubernetes/kubelet.yaml"
    install -D /dev/stdin "$2/etc/kubernetes/manifests/pod.json" <<<'{"apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "example"},
        "spec": {"hostNetwork": true, "containers": [{"name": "sleeper", "image": "localhost/pause:rig"}]}}'
    boot "$2"
    wait_until prints 2 running_containers "$2"
    expect "the kubelet's ports: only its health check" \
        "$(on "$2" ss --listening --tcp --numeric --processes | awk '/kubelet/ { print $4 }')" 127.0.0.1:10248
    expect "restarts of the kubelet" "$(on "$2" systemctl show --value --property NRestarts kubelet)" 0
}

running_containers() { # HOST
    on "$1" ctr --namespace k8s.io tasks list | grep --count RUNNING
}

api_hosts=()
step connect_everything
step serve_downloads
step runs_a_static_pod flatcar worker-1
step runs_a_static_pod fedora-coreos worker-2
