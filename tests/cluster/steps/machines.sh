# The hosts. Of kubeadm, the kubelet and pilotlight they get only what Ignition writes.

workers=(worker-1 worker-2)
hosts+=("${workers[@]}")
address+=([worker-1]=10.77.0.21 [worker-2]=10.77.0.22)

# The API's name has an address for each host that will serve it.
hosts_file() {
    local host
    echo "127.0.0.1 localhost"
    for host in "${api_hosts[@]}"; do
        echo "${address[$host]} api.demo.internal"
    done
}

connect_everything() {
    build_network
    hosts_file >hosts
    mount --bind hosts /etc/hosts
}

provision() { # HOST...
    local host
    for host in "$@"; do
        create_host "$host"
        rm "$host/etc/systemd/system/kubelet.service"
        if [[ $system == fedora-coreos ]]; then
            mv "$host/usr/local" "$host/var/usrlocal"
            ln -s ../var/usrlocal "$host/usr/local"
            mv "$host/opt" "$host/var/opt"
            ln -s var/opt "$host/opt"
        fi
        ignite "$host"
        fit_containerd "$host"
        # It outlasts a reboot of the host, and spares etcd this machine's busy disk.
        mount --mkdir -t tmpfs -o mode=700 tmpfs "$host/var/lib/etcd"
    done
}

ignite() { # HOST
    local config=$desk/demo/$1.ign stage
    "$ignition/ignition-validate" "$config"
    # Ignition writes SSH keys as their user, who may not enter the work folder.
    mount --mkdir --bind "$1" /run/sysroot
    mount --bind -o ro "$1/usr" /run/sysroot/usr
    # Ignition keeps what it has fetched here, for its later stages.
    rm -rf /run/ignition*
    for stage in fetch files; do
        IGNITION_CONFIG_FILE=$config PATH=$ignition:$PATH "$ignition/ignition" -platform file \
            -stage $stage -root /run/sysroot -log-to-stdout >>"$logs/ignition.log" ||
            fail "Ignition's $stage stage failed for $1; see $logs/ignition.log"
    done
    umount --recursive /run/sysroot
}

# containerd loads the images that it would otherwise pull.
fit_containerd() { # HOST
    local images=(pause:rig) image ctr="/usr/bin/ctr --namespace k8s.io images"
    if [[ $1 != worker-* ]]; then
        images+=("etcd:$(etcd_version)" kube-{apiserver,controller-manager,scheduler}:"v$version")
    fi
    mkdir "$1/etc/systemd/system/containerd.service.d"
    {
        printf '[Service]\nTimeoutStartSec=5min\n'
        for image in "${images[@]}"; do
            echo "ExecStartPost=$ctr import /srv/${image%:*}.tar"
            echo "ExecStartPost=$ctr tag --force localhost/${image%:*}:rig localhost/$image"
        done
    } >"$1/etc/systemd/system/containerd.service.d/rig.conf"

    if [[ $system == fedora-coreos ]]; then
        # The example has replaced the rig's file.
        printf '%s\n' '[plugins."io.containerd.grpc.v1.cri"]' 'sandbox_image = "localhost/pause:rig"' \
            'restrict_oom_score_adj = true' >>"$1/etc/containerd/config.toml"
    fi
}

boot() { # HOST...
    local host
    for host in "$@"; do
        ip link set "$host" up
        power_on "$host"
    done
}

# No shutdown: every process ends at once, and the host's address goes silent.
cut_power() { # HOST
    local group
    ip link set "$1" down
    kill -KILL "$(first_process "$1")"
    wait_until is_off "$1"
    grep -- "-$1\$" "$work/control-groups" | sort -u | while read -r group; do
        [[ ! -d $group ]] || wait_until find "$group" -depth -type d -delete
    done
}

# Reads the files, so that it works for a host that is off.
journal() { # HOST ARGUMENT...
    chroot "$1" journalctl --directory /var/log/journal --no-pager --all --quiet "${@:2}"
}

save_journals() {
    local host
    for host in "${!supervisor[@]}"; do
        mkdir -p "$logs/$host"
        journal "$host" --output short-precise >"$logs/$host/journal.txt"
        journal "$host" --output short-precise --unit 'pilotlight*' >"$logs/$host/pilotlight.txt" 2>&1
        [[ ! -d $host/var/log/pods ]] || cp -r "$host/var/log/pods" "$logs/$host/"
    done
}

pilotlight_on() { # HOST ARGUMENT...
    on "$1" env PATH=/opt/bin:/usr/local/bin:/usr/sbin:/usr/bin pilotlight "${@:2}"
}
