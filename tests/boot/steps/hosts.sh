# Hosts: a copy of the base root each, with real systemd as its first process.

declare -A supervisor=()

create_host() { # HOST IMAGE...
    local host=$1
    cp -a "$base_root" "$host"
    cp -r "$rig/host/." "$host"
    # With no machine ID, systemd takes this for a first boot and enables what Ignition asked for.
    rm -f "$host"/etc/{machine-id,hostname} "$host/var/lib/dbus/machine-id"
    : >"$host/etc/resolv.conf"
    hosts_file >"$host/etc/hosts"
    # It would ask questions, and there is no console.
    ln -s /dev/null "$host/etc/systemd/system/systemd-firstboot.service"
    printf 'ADDRESS=%s\nIMAGES=%s\n' "${address[$host]}" "${*:2}" >"$host/etc/default/rig"
}

# Moves the calling shell into new groups, so that the host's systemd manages only its own.
enter_control_groups() { # HOST
    local name=pilotlight-${work##*.}-$1 memberships controllers current group file
    memberships=$(</proc/self/cgroup)
    while IFS=: read -r _ controllers current; do
        controllers=${controllers#name=}
        group=/sys/fs/cgroup/${controllers:-unified}${current%/}/$name
        # Under version 2, a group that has processes cannot pass controllers to its children.
        [[ ! -e /sys/fs/cgroup/cgroup.controllers ]] || group=/sys/fs/cgroup/$name
        mkdir -p "$group"
        echo "$group" >>"$work/control-groups"
        if [[ $controllers == cpuset ]]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$group/../$file" >"$group/$file"
            done
        fi
        echo $BASHPID >"$group/cgroup.procs"
    done <<<"$memberships"
}

power_on() { # HOST
    (
        enter_control_groups "$1"
        exec setsid nsenter --net="/run/netns/$1" \
            unshare --mount --pid --uts --ipc --cgroup --fork --kill-child \
            "$rig/power-on" "$PWD/$1" "$1" "$(shared_folder)"
    ) >>"$logs/$1.console" 2>&1 </dev/null &
    supervisor[$1]=$!
    wait_until runs_systemd "$1"
}

first_process() { # HOST
    pgrep --parent "${supervisor[$1]}" --exact systemd
}

# Fails until the host's root is in place, so that no command can reach this machine's systemd.
on() { # HOST COMMAND...
    local pid
    pid=$(first_process "$1") || return
    nsenter --target "$pid" --mount --uts --ipc --net --pid env -i PATH=/usr/sbin:/usr/bin "${@:2}"
}

runs_systemd() { # HOST
    on "$1" systemctl is-active basic.target
}

is_off() { # HOST
    [[ ! -e /proc/${supervisor[$1]} ]]
}

reboot_host() { # HOST
    local group
    # The shutdown may end the command that asked for it.
    on "$1" systemctl reboot || true
    wait_until is_off "$1"
    grep -- "-$1\$" "$work/control-groups" | sort -u | while read -r group; do
        wait_until find "$group" -depth -type d -delete
    done
    power_on "$1"
}

save_logs() {
    local host
    for host in "${!supervisor[@]}"; do
        mkdir -p "$logs/$host"
        on "$host" journalctl --no-pager >"$logs/$host/journal.txt"
        [[ ! -d $host/var/log/pods ]] || cp -r "$host/var/log/pods" "$logs/$host/"
    done
    mkdir -p "$logs/bootstrap"
    : >"$logs/bootstrap/pilotlight.txt"
    [[ ! -v 'supervisor[bootstrap]' ]] || transcript >"$logs/bootstrap/pilotlight.txt"
}

transcript() {
    on bootstrap journalctl --no-pager --unit pilotlight
}
