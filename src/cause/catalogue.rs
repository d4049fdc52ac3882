//! Every cause that pilotlight can name. Ids are a public interface: add, but never change.
//!
//! A cause is one line: its variant, its id, and its entry in the manual, which says what it means
//! and then what to do. `UPDATE_DOCS=1 cargo test catalogue` rewrites docs/reference/causes.md.

use serde::{Deserialize, Serialize};

macro_rules! causes {
    ($($area:literal { $($id:ident: $name:literal, $entry:literal;)* })*) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Id {
            $($(#[doc = $entry] #[serde(rename = $name)] $id,)*)*
            /// Stored progress that has no id, or one that this release lacks.
            #[default]
            #[serde(other, rename = "unknown")]
            Unknown,
        }

        impl std::fmt::Display for Id {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }

        impl Id {
            pub fn name(self) -> &'static str {
                match self {
                    $($(Self::$id => $name,)*)*
                    Self::Unknown => "unknown",
                }
            }
        }

        #[cfg(test)]
        const MANUAL: &[(&str, &[(&str, &str)])] = &[$(($area, &[$(($name, $entry),)*]),)*];
    };
}

causes! {
    "The assets" {
        AssetsMissing: "assets-missing", "The asset folder does not exist or cannot be listed. Correct `--asset-dir`.";
        AssetsLayout: "assets-layout", "The assets have Typhoon's layout, parts of which `start` does not read. Run the commands that are shown to copy them into place.";
        ManifestsMissing: "manifests-missing", "The assets have no `manifests/` folder, so nothing is handed off. Restore or rename it, or create it empty.";
        NoManifests: "no-manifests", "The folder or Ignition config that was checked holds no manifests or assets. Give the asset folder, or the config of the first host.";
        NotRendered: "not-rendered", "The folder is a Helm chart or a kustomize folder. Make it a source of its own in `cluster.yaml`, which has it rendered.";
        KubeconfigMissing: "kubeconfig-missing", "The kubeconfig does not exist; in the assets it is `auth/kubeconfig-loopback` or `auth/kubeconfig`. Correct the path, or restore the file from the installer's output.";
        KubeconfigBad: "kubeconfig-bad", "The kubeconfig cannot be read, or lacks a usable server or credential. Correct the part that is named, or restore the file.";
        StaticPodUnreadable: "static-pod-unreadable", "A file in `bootstrap-manifests/` is empty or does not parse. Correct the line that is named.";
        StaticPodIgnored: "static-pod-ignored", "A file among the static pods holds no Pod, or several objects. Keep one Pod in each file.";
        ImageNameInvalid: "image-name-invalid", "An image's name is not valid, such as `http:registry:8888/cli`; in a static pod this stops `start`. Use the corrected name, and set plain HTTP in registries.conf.";
        NetworksOverlap: "networks-overlap", "Two of the machine, pod and service networks overlap. Give each a range of its own, and generate the assets again.";
        NoNetworkPlugin: "no-network-plugin", "No manifest installs a network plugin, without which no node becomes Ready. Add one, unless the hosts bring their own.";
        PodNetworkTwice: "pod-network-twice", "The manifests install several pod networks, and pods on different hosts may get different ones. Keep one.";
        DefaultClassTwice: "default-class-twice", "Several storage classes are marked as the default, so chance decides which one a claim gets. Keep the annotation on one.";
        TopologyUnknown: "topology-unknown", "The install-config in the assets cannot be read, so the number of masters is unknown. Correct the place that is named.";
        TopologyLowered: "topology-lowered", "The install-config named more masters earlier in the run than it does now, or is gone. Restore it, or start with `--masters N`.";
    }
    "Certificates and keys" {
        CertificateExpired: "certificate-expired", "The assets are too old (some of OpenShift's certificates last 24 hours), or the clock is ahead. Generate the assets again in an empty directory, since the installer reuses what it finds.";
        CertificateNotYetValid: "certificate-not-yet-valid", "This host's clock is behind that of the machine that made the assets. Keep the assets, and run `chronyc makestep`.";
        KeyMismatch: "key-mismatch", "A key is not the key of its certificate. Restore both from one run of the installer.";
        KeyUnsupported: "key-unsupported", "A kubeconfig's signer or client has a key that pilotlight cannot use, such as P-521. Generate the assets again with RSA, P-256 or P-384 keys.";
        TlsFileMissing: "tls-file-missing", "A static pod's command names a file that `tls/` lacks. Add the file, or correct the pod.";
        TlsFileEmpty: "tls-file-empty", "A certificate or key is empty. Restore the file.";
        TlsFileDamaged: "tls-file-damaged", "A certificate or key does not parse, most often because a copy was cut short. Restore the file.";
        TlsFileUnreadable: "tls-file-unreadable", "A certificate or key cannot be read. Correct its link or mode, or restore it.";
        TlsFileIsDirectory: "tls-file-is-directory", "A container mounted a file that was missing, and the runtime made a directory in its place. Remove that, and restore the file.";
        ServerNameMismatch: "server-name-mismatch", "The API server's certificate lacks the name that a kubeconfig dials. Correct the kubeconfig, or issue the certificate for that name too.";
        ApiUntrusted: "api-untrusted", "The kubeconfig does not trust the API server's certificate, most often because they come from different installs. Use matching assets, and stop the older server.";
        KubeconfigRefused: "kubeconfig-refused", "The API server refuses the kubeconfig's credentials. Use the kubeconfig that was made with this cluster's certificates.";
    }
    "The description of a cluster" {
        DescriptionInvalid: "description-invalid", "`cluster.yaml`, or a file that it names, cannot be read or is refused by kubeadm. Correct the line that is named.";
        MastersFew: "masters-few", "The cluster has fewer than three masters, so the loss of one stops it. List three, unless that is meant.";
        AddressFamilyDiffers: "address-family-differs", "The subnets and the hosts' addresses do not agree on IPv4 and IPv6. Give all of them the same families, in the same order.";
        PodSubnetTooSmall: "pod-subnet-too-small", "The pod subnet has fewer ranges than there are hosts. Give a larger one, or make each Node's range smaller.";
        PodNetworkDiffers: "pod-network-differs", "The pod network's own settings, or the kubelet's `clusterDNS`, do not fit the cluster's subnets. Make them agree.";
        SettingShared: "setting-shared", "One host's address or name is in a setting, a patch or a base that other hosts get too. Remove it, or give that host a base of its own.";
        VersionDiffers: "version-differs", "The description, the workstation's kubeadm and the bases are not of one minor version of Kubernetes. Make them agree.";
        RenderFailed: "render-failed", "A chart or a kustomization cannot be rendered. Install the program that is missing, or correct what it objects to.";
        KubeadmObjectReplaced: "kubeadm-object-replaced", "A manifest defines an object that kubeadm makes too, and will replace it whole. Remove the manifest if you want kubeadm's.";
        KindUnserved: "kind-unserved", "The cluster's version of Kubernetes does not serve a manifest's kind in that API version. Use another API version, or switch that one on.";
        DownloadUnpinned: "download-unpinned", "A base downloads a file that has no hash, although `hashes` is set or the mirror has no TLS. Set `hashes` to `fetch`, or to a file that has that hash.";
        BaseMissing: "base-missing", "A host has neither a system nor a base, so nothing brings it kubeadm. Set `system`, unless the host's image has all that it needs.";
        SshKeyUnusable: "ssh-key-unusable", "An SSH key is missing, empty or a placeholder, so nobody can log in. Give a whole public key.";
        StaticPodCredential: "static-pod-credential", "A pod of `staticPods` mounts a kubeconfig that some master lacks, or that has no rights until the endpoint answers. Mount `/etc/pilotlight/admin.conf` instead.";
        PatchInvalid: "patch-invalid", "kubeadm cannot apply a patch, and would fail on the host. Correct the line that is named.";
        HostPathReadOnly: "host-path-read-only", "A pod writes to a hostPath under `/usr`, which is read-only on Flatcar and Fedora CoreOS. Use a path under `/opt` or `/var`.";
        KeyInInput: "key-in-input", "A patch, a base or a manifest holds a private key that would reach hosts which must not have it. Take the key out.";
        ChangeRefused: "change-refused", "A second `cluster create` would change what holds for a cluster's life, such as its masters or its endpoint. Change it back, or name a new folder.";
    }
    "Ignition configs" {
        IgnitionBad: "ignition-bad", "Ignition will refuse the config. Correct what is named, or make the config again.";
        IgnitionVersionRefused: "ignition-version-refused", "A MachineConfig has an Ignition version that the release may not take. Write 3.2.0, which OpenShift takes from 4.7 on.";
        ArchitectureDiffers: "architecture-differs", "The binary is not for the cluster's architecture, so it will not run. Give the right one with `--binary`.";
        ConfigTooLarge: "config-too-large", "The config is larger than its platform can pass to a host. Serve the config from a URL, or the binary with `--binary-url`.";
        InstallUnsupported: "install-unsupported", "The config is for an agent-based or assisted install of OpenShift, in which pilotlight can replace nothing. Use the config as it is.";
        FipsUnvalidated: "fips-unvalidated", "FIPS mode is on, and pilotlight's cryptography is not FIPS-validated. If the bootstrap host must comply too, use the installer's config as it is.";
        SeveralDocuments: "several-documents", "A file holds several objects, and some of OpenShift's render stages read only the first. Give each object its own file.";
    }
    "The host" {
        DiskFull: "disk-full", "A file system that the run needs has almost no space, or no inode, left. Free some space.";
        DiskLow: "disk-low", "A file system that the run needs will soon be full. Free some space.";
        FileUnusable: "file-unusable", "A file or folder cannot be read or written. Correct its path or mode, or free some space, as the message says.";
        RuntimeDown: "runtime-down", "Nothing listens on the socket of CRI-O, containerd or cri-dockerd, or its unit keeps restarting. Cure what the quoted line says, and restart the unit.";
        KubeletDown: "kubelet-down", "No kubelet runs, or it keeps restarting over swap, cgroup v1, a removed flag or a bad configuration. Cure what the quoted line says, and restart the unit.";
        CgroupDriverMismatch: "cgroup-driver-mismatch", "The kubelet and the runtime use different cgroup drivers. Give both the `systemd` driver.";
        PortTaken: "port-taken", "Another program listens on the API's port. Stop it; `sudo pilotlight doctor` names the process.";
        ProxyInTheWay: "proxy-in-the-way", "Calls to the API go through a proxy, from your shell or from the agent's unit. Add the API's name to `NO_PROXY`.";
    }
    "The control plane" {
        ApiAwaited: "api-awaited", "The command waits for the API to answer and be ready, which is normal at first. If it lasts, run `pilotlight doctor`.";
        ApiDown: "api-down", "The API does not answer, and no other cause explains that. Read the log that is named; for a remote API, check the load balancer and the firewall.";
        ApiNotReady: "api-not-ready", "The API server's `/readyz` checks that are named fail, most often that of etcd. Read the log that is named.";
        ContainerCrashing: "container-crashing", "A container of a static pod ends, and its own error is quoted. Edit the pod in `bootstrap-manifests/`, then run `pilotlight recover restart`.";
        StaticPodRefused: "static-pod-refused", "The kubelet refuses a static pod's file. Correct the field that is named.";
        StaticPodNotStarted: "static-pod-not-started", "The kubelet has not started a static pod, or cannot make its sandbox, mounts or containers. Cure what the quoted line says.";
        StaticPodShadowed: "static-pod-shadowed", "Two files define one pod, since the kubelet reads `x.yaml.bak` too. Move the copy out of the folder.";
        StaticPodMissing: "static-pod-missing", "A static pod that `start` installed is gone. Run `pilotlight recover restart`.";
        StaticPodDamaged: "static-pod-damaged", "A static pod that `start` installed differs from its asset. Run `pilotlight recover restart` to restore it.";
        SecretMissing: "secret-missing", "A certificate, key or kubeconfig that `start` installed is gone. Run `pilotlight recover restart`.";
        SecretDamaged: "secret-damaged", "A certificate, key or kubeconfig that `start` installed differs from its asset. Run `pilotlight recover restart`.";
        EtcdDown: "etcd-down", "etcd does not run, or keeps restarting. Cure what the quoted line says.";
        EtcdNoQuorum: "etcd-no-quorum", "etcd has no leader, because too few of its members answer. Start the other members.";
        EtcdNoSpace: "etcd-no-space", "etcd has run out of space, and refuses writes. Free some space, then disarm its alarm.";
        EtcdSlow: "etcd-slow", "etcd complains of a slow disk, which is an error only while the API is silent. Use a faster disk.";
        DataLost: "data-lost", "The cluster lost its data during the run, so every object is applied again. Find out why etcd's data was not kept.";
        DataSplit: "data-split", "API servers with this cluster's certificates serve different data. Decide which data to keep, and give the other servers the same etcd or install them again.";
        ClusterUnconfirmed: "cluster-unconfirmed", "The run cannot read the namespace by which it tells that the cluster still has its data. Cure the quoted error; it keeps trying.";
        WriteFailing: "write-failing", "The API does not take an object that pilotlight writes for the installer. Cure the quoted error; it keeps trying.";
    }
    "Images" {
        ImagePullFailed: "image-pull-failed", "The kubelet cannot get a static pod's image, or the pause image. Run `pilotlight doctor`, which asks the registry and its mirrors why.";
        ImageNoDns: "image-no-dns", "The registry's name does not resolve. Correct DNS, or add a mirror.";
        ImageUnreachable: "image-unreachable", "The registry does not answer. Correct the route or the proxy, or add a mirror.";
        ImagePlainHttp: "image-plain-http", "The registry speaks plain HTTP. Add the lines that are shown to registries.conf.";
        ImageUntrustedCertificate: "image-untrusted-certificate", "The registry's certificate is not trusted. Put its CA in `/etc/containers/certs.d/HOST/`.";
        ImageBadCredentials: "image-bad-credentials", "The registry refuses the credentials, or wants some. Correct the pull secret.";
        ImageNoSuchTag: "image-no-such-tag", "The registry has no such image. Correct the name, or mirror the image.";
        ImageBlocked: "image-blocked", "registries.conf blocks the registry. Unblock it, or add a mirror.";
        ImageSettingsBad: "image-settings-bad", "A file of registry settings or credentials cannot be used. Correct the file that is named.";
        ImageUnavailable: "image-unavailable", "The image cannot be had for another reason, which is quoted. Follow the advice that is shown.";
    }
    "Manifests" {
        ManifestRejected: "manifest-rejected", "A file does not parse, or the server refuses an object. Edit the file, which a running agent tries again, or run `pilotlight recover skip OBJECT`.";
        ManifestRetrying: "manifest-retrying", "Writing an object fails in a way that may pass. Cure the quoted error; `pilotlight recover retry` tries everything at once.";
        ManifestWaiting: "manifest-waiting", "An object waits for something that it needs, such as its namespace or CRD. If that never comes, add it, or skip the object.";
        ManifestVanished: "manifest-vanished", "The file of a rejected object is gone, and the object stays rejected. Restore and correct the file, or skip the object.";
        HookLeftOut: "hook-left-out", "An object is a Helm hook for deleting, upgrading, rolling back or testing, so it is not created. To have it created, remove its `helm.sh/hook` annotation.";
        HookFailed: "hook-failed", "A Helm hook's Job or Pod has failed, so what follows it waits. Cure what its log shows, then run `pilotlight recover retry`, or skip the hook.";
        HookResultUnknown: "hook-result-unknown", "A Helm hook's Job or Pod expired or was deleted before the run saw it end, as while the agent was down. The run goes on, as Helm does. The cluster's events tell for an hour whether it failed.";
        HookUnfinished: "hook-unfinished", "The run went on before a Helm hook had finished, as when its pod needs a worker that comes later. The hook runs when it can.";
        InjectorAbsent: "injector-absent", "Workloads were stored while a mutating webhook that fails open did not work yet. Once its server runs, delete their pods.";
        ManifestDuplicate: "manifest-duplicate", "An object is defined twice, and one definition is ignored. Remove one.";
        ManifestRepaired: "manifest-repaired", "A real run would repair the object before it sends it. Nothing needs doing.";
        ManifestIgnored: "manifest-ignored", "A run passed over files that are not manifests. If one is meant to be applied, end its name in `.yaml`, `.yml` or `.json`.";
        FileIgnored: "file-ignored", "`check` passed over files that are not manifests. If one is meant to be applied, end its name in `.yaml`, `.yml` or `.json`.";
        FieldUnknown: "field-unknown", "An object has a field that its kind lacks, which the server drops or, when strict, refuses. Correct its spelling or indentation.";
        ApiRemoved: "api-removed", "Kubernetes has removed this version of the kind. Use the replacement that is named.";
        ApiVersionWrong: "api-version-wrong", "The kind exists, but not under this `apiVersion`. Write the one that is shown.";
        VersionUndefined: "version-undefined", "The object's CRD does not serve its version. Use a version that it serves.";
        KindMisspelt: "kind-misspelt", "One of Kubernetes' own groups has no such kind, but has one of nearly that name. Write that one.";
        KindUndefined: "kind-undefined", "No manifest defines the kind, so its objects wait until something else does. Unless an operator brings it, correct the name or add the CRD.";
        KindMissing: "kind-missing", "The API does not serve the kind, which is normal for a while if an operator brings it. Otherwise correct the name, add the CRD, or skip the object.";
        NamespaceUndefined: "namespace-undefined", "No manifest creates the namespace, so its objects wait until something else does. Correct the name, or add the namespace.";
        NamespaceMismatch: "namespace-mismatch", "A file's service account goes into another namespace than its bindings name. Give the file that namespace, in `cluster.yaml` or with `apply -n`.";
        ApiServiceUnavailable: "api-service-unavailable", "The server behind an APIService is down. Look at its pods.";
        WebhookBlocks: "webhook-blocks", "A webhook that fails closed is down. Start its server, or delete its configuration.";
        ObjectDiffers: "object-differs", "The object exists and differs from its file, and is left as it is. To make the file take effect, run `pilotlight recover reapply FILE`.";
        ObjectDeleted: "object-deleted", "Something deleted an object after the run had applied it. If it is needed, run `pilotlight apply` on its file.";
        ServerWarning: "server-warning", "The server took an object with a warning, such as of a field that it dropped. Correct the file, then run `pilotlight recover reapply FILE`.";
    }
    "The way to the API" {
        NameUnresolved: "name-unresolved", "The kubeconfig's server, `api-int` or `api` has no address. Add the DNS record.";
        PathRefused: "path-refused", "Nothing listens at that address and port. Add the port to the load balancer, or correct the DNS record.";
        PathNoBackend: "path-no-backend", "The connection is accepted, then closed. Put this host and the masters in the load balancer's pool.";
        PathNoAnswer: "path-no-answer", "The connection is dropped, which is normal where a balancer never answers its own backends, or the server is slow to answer it. If it lasts, check routes, firewalls and the server's load.";
        PathWrongCertificate: "path-wrong-certificate", "The certificate at that address lacks the name. Issue it with the name, and let the balancer pass TCP through.";
        PathUntrusted: "path-untrusted", "The certificate at that address is not this cluster's. Point the name at this cluster, and let the balancer pass TCP through.";
    }
    "Between the hosts" {
        AddressMissing: "address-missing", "This host lacks the address that its config gives it, so kubeadm waits. Give it that address, or correct `cluster.yaml` and install it again.";
        AddressTaken: "address-taken", "This host's address is another master's too, or the endpoint leads only to this host. Give each host an address of its own.";
        NoRoute: "no-route", "This host's own routes do not lead to the endpoint or to a master. Add a gateway or a route, or correct its address and mask.";
        PortBlocked: "port-blocked", "A host that is up answers on some ports and not on one that is needed. Open the port that is named in every firewall between the two.";
        LargePacketsLost: "large-packets-lost", "A request to the API stalls, and gets through in small packets. Lower the interfaces' MTU to what the path carries.";
        ClockDiffers: "clock-differs", "This host's clock differs from the cluster's or the other masters', which from five minutes on makes new certificates invalid. Run `timedatectl set-ntp true`, or set the clock.";
        TokenEnded: "token-ended", "The cluster does not know this host's join token, which has expired or was used. Run `pilotlight cluster renew-token DIR HOST` on the workstation.";
    }
    "Nodes and their certificate requests" {
        MasterNotReady: "master-not-ready", "A master's Node is not Ready, and the kubelet's reason is quoted. Read `kubectl describe node NAME` and that host's journal.";
        MasterLabelMissing: "master-label-missing", "Masters are lacking, while Nodes with no role are Ready. Label them, or give `--master-label`.";
        NetworkPluginMissing: "network-plugin-missing", "The masters wait for a network, and no workload looks like a network plugin. Add one to `manifests/`.";
        NodeNameShared: "node-name-shared", "Several keys or addresses claim one node name, or the name is `localhost`. Give each machine its own host name.";
        HostMissing: "host-missing", "A host that `--node` or `--hosts` lists has not joined, and the step that it has reached is named. If it lasts, run `pilotlight doctor` on that host.";
        NodeAddressShared: "node-address-shared", "Several Nodes have one address, as clones and hosts behind NAT do. Give each an address of its own, and clones a new machine id.";
        NodeAddressDiffers: "node-address-differs", "A Node lacks the address that its host was given. Give the host that address, and check that it booted from its own config.";
        MachineIdShared: "machine-id-shared", "Several Nodes have one machine id, from which DHCP leases are derived. Remove `/etc/machine-id` on all but one, and reboot them.";
        NodeTooSmall: "node-too-small", "A Node has fewer processors or less memory than its role needs. Give it what is named.";
        MasterUnannounced: "master-unannounced", "A Ready master is not among the endpoints of the Service `kubernetes`, so pods do not reach its API server. See that the server runs and advertises the host's own address.";
        CsrPending: "csr-pending", "A node waits for the approval of its certificate request. If the node is yours, run the command that is shown.";
        CsrUnsigned: "csr-unsigned", "A request was approved a while ago, and has no certificate. Look at kube-controller-manager, which signs it.";
        CsrHeld: "csr-held", "A request fails a rule of the approver, which is named. If you trust it, run `kubectl certificate approve NAME`.";
        CsrEarly: "csr-early", "A request cannot be judged yet, most often because its Node has not registered. It is judged again by itself.";
        CsrNotSelected: "csr-not-selected", "A request is for a node that the flags do not name. If the node is yours, name it too.";
        CsrOverLimit: "csr-over-limit", "Approving the request would pass the limit on nodes. If the node is yours, raise the limit.";
        CsrRenewal: "csr-renewal", "A node asks to renew its own client certificate. That is left to kube-controller-manager.";
        CsrUnreadable: "csr-unreadable", "The approver may not read what it needs to judge requests. Use an administrator's kubeconfig.";
        CsrUnwritten: "csr-unwritten", "The API does not take an approval. Cure the quoted error; it keeps trying.";
        NodeCountNotKept: "node-count-not-kept", "The approved nodes cannot be stored, so after a restart `--max-nodes` counts only the requests that the cluster holds. Make the state folder writable, or give `--state-dir`.";
        NodesAwaited: "nodes-awaited", "`approve` waits for nodes that have not joined yet. Follow the advice for the first one.";
        NodeSilent: "node-silent", "A node that `approve` waits for has made no request. Check that it has booted and can reach the API.";
        NodeRefused: "node-refused", "The request of a node that `approve` waits for is refused. Cure the reason that is named.";
        NodeUnregistered: "node-unregistered", "A node has its certificate, and has not registered. If it lasts, read its kubelet's journal.";
        NodeNotReady: "node-not-ready", "A node has registered, and is not Ready. If it lasts, read `kubectl describe node NAME`.";
        NodeReady: "node-ready", "A node is Ready, and has not asked for a serving certificate. Nothing needs doing.";
        NodeJoined: "node-joined", "A node has joined. Nothing needs doing.";
        EndAwaited: "end-awaited", "`approve` timed out before anything ended it. Give a longer `--timeout`, or 0 for none.";
    }
    "Workloads" {
        PodNetworkFailing: "pod-network-failing", "The pods of the network plugin crash or cannot start, which on a master holds the hand-off. Cure what the quoted line says, and restart them with the command that is shown.";
        WorkloadFailing: "workload-failing", "The pods of a workload crash or cannot start, which does not hold the hand-off. Cure what the quoted line says, and restart them with the command that is shown.";
        WorkloadAwaited: "workload-awaited", "A workload is not available yet, for a reason that healthy installs pass through. Nothing needs doing.";
    }
    "The hand-off" {
        GateClosed: "gate-closed", "A condition of the hand-off does not hold yet. Follow it with `pilotlight status --watch`.";
        GateOpen: "gate-open", "A condition of the hand-off holds. Nothing needs doing.";
        MasterApiFailing: "master-api-failing", "A master's own API server does not pass its probe. Read that server's log, and check the way to it from this host.";
        EventAwaited: "event-awaited", "The run waits for the event of `--tear-down-event`. Create that event, or start without the flag.";
        EtcdNeeded: "etcd-needed", "The cluster's etcd cannot do without this host's member. Join the masters to etcd, or keep this host with `--keep-control-plane`.";
        EtcdMemberDown: "etcd-member-down", "Another member of etcd is not healthy, so this host's member stays. Bring that member back.";
        EtcdUnasked: "etcd-unasked", "This host's etcd member cannot be found or asked whether the cluster needs it. Start it, or correct `--etcd-pki` or `--pod-manifest-path`.";
        RetirementHeld: "retirement-held", "A step of retiring this host fails. Cure the quoted error; it keeps trying.";
    }
    "OpenShift's installer" {
        StageFailed: "stage-failed", "A stage of the installer's services fails, or keeps repeating an error. Follow the advice for the quoted line.";
        StageWaiting: "stage-waiting", "A stage of the installer is still open, which grows graver with time. Follow its last lines, or the conditions of the operator that it waits for.";
        OperatorDegraded: "operator-degraded", "An operator is degraded, or ClusterVersion is failing, which is only a note until it has lasted. Follow its message.";
        RepairUndone: "repair-undone", "A controller writes the empty value again that pilotlight repaired, and is refused. Give the field a value that its CRD takes, with the command that is shown.";
    }
    "kubeadm" {
        KubeadmAwaited: "kubeadm-awaited", "kubeadm has not finished on this host. Follow it with `journalctl -u pilotlight-kubeadm`.";
        KubeadmFailed: "kubeadm-failed", "kubeadm failed, and its words are quoted. Cure what they say; it is run again by itself, so do not reset it.";
        KubeadmFiles: "kubeadm-files", "A file that kubeadm needs cannot be used or written. Correct the file that is named, or install the host again.";
        KubeadmMissing: "kubeadm-missing", "kubeadm cannot be run. Install it in `/opt/bin`, `/usr/local/bin` or `/usr/bin`.";
        BirthAwaited: "birth-awaited", "The first host does not run `kubeadm init` until the masters say that they have never belonged to a cluster, and too many are silent. Boot them and open TCP port 6440; if you know that the cluster never ran, run `pilotlight recover init`.";
        ClusterExists: "cluster-exists", "The host that was to run `kubeadm init` has seen that its cluster exists, so it never starts a second one. Give it a config that joins with `pilotlight cluster replace`; if the old cluster is gone for good, run `pilotlight recover init`.";
    }
    "The run and its state" {
        NeverStarted: "never-started", "There is no state, so `start` has not run. Read `journalctl -b -u pilotlight -u bootkube`.";
        AgentDead: "agent-dead", "The agent failed, timed out or was killed, and the control plane stays up. The command that is shown resumes it, and `pilotlight recover teardown` gives up.";
        AgentWaiting: "agent-waiting", "The agent runs, and waits for something that `doctor` does not meet itself. Follow its advice.";
        StateDamaged: "state-damaged", "`state.json` does not parse. Run `pilotlight recover retry`, which sets it aside.";
        StateTooNew: "state-too-new", "A later pilotlight wrote the state. Use that version.";
        StateLost: "state-lost", "The state was lost and the static pods are gone, so they may have been torn down already. Run `pilotlight recover teardown` if the masters have taken over, and `pilotlight recover restart --force` if not.";
        TopologyUnstored: "topology-unstored", "The number of masters cannot be written to the state. Make the state folder writable, or free some space.";
        StepRefused: "step-refused", "A step ended in a phase that it does not belong to, so the run stopped before acting on it. Start pilotlight again, and it resumes.";
        RestartRefused: "restart-refused", "`recover restart` will not light a control plane that was torn down, or one that kubeadm made. Follow the advice that is shown.";
        RunAbandoned: "run-abandoned", "`recover teardown` ran while objects were missing. Run `pilotlight apply` on them.";
        Unpublished: "unpublished", "The progress cannot be written to the cluster, so `wait --kubeconfig` does not see it. Run `pilotlight status` on the host.";
        Unfinished: "unfinished", "The run ended early, with nothing known to be wrong. Run it again to resume.";
        Finished: "finished", "The bootstrap has finished. Nothing needs doing.";
        TimedOut: "timed-out", "A time limit ran out, and the causes that were open say what the run waited for. Cure those, or raise the limit, and run it again.";
        Failed: "failed", "A command failed for a reason that has no id of its own. Follow its message.";
    }
    "What could not be checked" {
        NeedsRoot: "needs-root", "This user may not read what the check needs. Run it with `sudo`.";
        AssetsUnchecked: "assets-unchecked", "No asset folder is known, or it is gone after the run. Give `--asset-dir`.";
        StateUnchecked: "state-unchecked", "The state cannot be read. Cure the quoted error.";
        ClusterUnchecked: "cluster-unchecked", "The API could not be asked about the cluster. Cure the reason that is given, and check again.";
        DiskUnchecked: "disk-unchecked", "The free space under a folder cannot be read. Check it with `df`.";
        RuntimeUnchecked: "runtime-unchecked", "The container runtime's socket cannot be tried. Run `sudo pilotlight doctor`.";
        JournalUnchecked: "journal-unchecked", "The kubelet's journal cannot be read. Run `sudo pilotlight doctor`.";
        LogsUnchecked: "logs-unchecked", "The containers' logs cannot be read. Run `sudo pilotlight doctor`.";
        RecordsUnchecked: "records-unchecked", "The installer's service records cannot be read. Cure the quoted error.";
        NameUnchecked: "name-unchecked", "No name server answered in time. Check those of `/etc/resolv.conf`.";
        IgnitionUnread: "ignition-unread", "A part of the config cannot be read here, such as a file or config behind a URL. Check that part by itself.";
        RuleUnchecked: "rule-unchecked", "A rule of a CRD cannot be judged offline. Let a server judge it with `pilotlight apply --dry-run`.";
        KindAbsent: "kind-absent", "A dry run cannot judge objects whose CRD is not stored yet. `pilotlight check` holds them against that CRD.";
        NamespaceAbsent: "namespace-absent", "A dry run cannot judge objects whose namespace is not stored yet. Apply the namespace first, or use `pilotlight check`.";
        StatusUnjudged: "status-unjudged", "A dry run cannot judge the status of an object that does not exist yet. A real run writes it after the object.";
    }
}

#[cfg(test)]
mod tests {
    const HEAD: &str = "# Causes\n\n<!-- Generated from src/cause/catalogue.rs. -->\n\n\
        Whatever pilotlight finds wrong has an id that never changes. A report shows it in brackets,\n\
        JSON as `id`, and the journal as `PILOTLIGHT_FINDING`. [When it is stuck](../troubleshooting.md)\n\
        explains how to read a report.\n";

    #[test]
    fn every_cause_has_its_entry_in_the_manual() {
        let mut page = String::from(HEAD);
        for (area, causes) in super::MANUAL {
            page += &format!("\n## {area}\n\n| Id | What it means, and what to do |\n|---|---|\n");
            for (id, entry) in *causes {
                let is_whole = entry.contains(". ") && entry.ends_with('.');
                assert!(is_whole, "say what {id} means, and then what to do");
                assert!(!page.contains(&format!("| `{id}` |")), "{id} comes twice");
                page += &format!("| `{id}` | {entry} |\n");
            }
        }
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference/causes.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &page).unwrap();
        }
        let is_fresh = std::fs::read_to_string(path).is_ok_and(|stored| stored == page);
        assert!(is_fresh, "{path} is stale: run with UPDATE_DOCS=1");
    }
}
