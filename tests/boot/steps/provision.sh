# Preparing the hosts. Of pilotlight, they get only what Ignition writes.

create_bootstrap_host() {
    create_host bootstrap pause kube-apiserver kube-controller-manager kube-scheduler
    install -D -m 644 "$rig/kubelet/bootstrap.yaml" bootstrap/etc/kubelet/config.yaml
}

create_masters() {
    local host
    for host in "${masters[@]}"; do
        create_host "$host" pause kube-apiserver
        install -D -m 644 "$rig/kubelet/master.yaml" "$host/etc/kubelet/config.yaml"
        cp assets/tls/ca.crt "$host/etc/kubelet/"
        kubeconfig api.rig.test "token: $join_token" >"$host/etc/kubelet/join"
        echo "JOIN=--bootstrap-kubeconfig=/etc/kubelet/join --kubeconfig=/etc/kubelet/kubeconfig" \
            >>"$host/etc/default/rig"
    done
}

# As on Fedora CoreOS and RHCOS, /usr/local and /opt lead into /var. On Flatcar they do not.
lay_out_like_coreos() {
    mv bootstrap/usr/local bootstrap/var/usrlocal
    ln -s ../var/usrlocal bootstrap/usr/local
    rmdir bootstrap/opt
    ln -s var/opt bootstrap/opt
}

generate_config() { # ARGUMENT...
    "$binary" ignition --base "$rig/base.ign" --assets assets --to bootstrap.ign "$@" 2>"$logs/generate.log" ||
        fail "$(<"$logs/generate.log")"
    "$ignition/ignition-validate" bootstrap.ign
}

# /usr is read-only here too, as it is in the initramfs.
run_ignition() {
    local stage
    mount --bind -o ro bootstrap/usr bootstrap/usr
    for stage in fetch files; do
        IGNITION_CONFIG_FILE=bootstrap.ign PATH=$ignition:$PATH "$ignition/ignition" -platform file \
            -stage $stage -root "$PWD/bootstrap" -log-to-stdout >>"$logs/ignition.log" ||
            fail "Ignition's $stage stage failed; see $logs/ignition.log"
    done
    umount bootstrap/usr
}
