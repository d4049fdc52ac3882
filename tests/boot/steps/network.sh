# The case's own network namespace is the switch. etcd, the registry and kubectl live on it.

masters=(master-1 master-2 master-3)
hosts=(bootstrap "${masters[@]}")
declare -A address=([switch]=10.77.0.1 [bootstrap]=10.77.0.10
    [master-1]=10.77.0.11 [master-2]=10.77.0.12 [master-3]=10.77.0.13)
registry=10.77.0.2:5000

build_network() {
    local host
    # `ip netns` keeps its names under /run, where they must not meet the machine's own.
    mount -t tmpfs tmpfs /run
    ip link set lo up
    ip link add switch up type bridge
    ip address add "${address[switch]}/24" dev switch
    for host in "${hosts[@]}"; do
        ip netns add "$host"
        ip link add "$host" type veth peer name eth0 netns "$host"
        ip link set "$host" master switch up
        ip -n "$host" address add "${address[$host]}/24" dev eth0
        ip -n "$host" link set eth0 up
        ip -n "$host" link set lo up
    done
}

connect_registry() {
    ip address add "${registry%:*}/24" dev switch
}

# The API's name has every host's address, and clients try each in turn: no load balancer needed.
hosts_file() {
    local host
    echo "127.0.0.1 localhost"
    for host in "${hosts[@]}"; do
        echo "${address[$host]} $host api.rig.test"
    done
}

# Outside the hosts, since moving etcd to the masters is an operator's job and not pilotlight's.
start_etcd() {
    local url=http://${address[switch]}:2379
    "$kubernetes/etcd" --data-dir etcd --listen-client-urls "$url" --advertise-client-urls "$url" \
        >"$logs/etcd.log" 2>&1 &
    wait_until curl -fsS "$url/health"
}

# The rig only ever reads through this: every write must be pilotlight's or the cluster's own.
ask() { # HOST get|logs ARGUMENT...
    "$kubernetes/kubectl" --kubeconfig assets/auth/kubeconfig --cache-dir kubectl-cache \
        --request-timeout 30s --server "https://${address[$1]}:6443" "${@:2}"
}
