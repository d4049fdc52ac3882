# Hosts laid out like Flatcar, and no fault. The first master stays, and boots last. Two workers come after the hand-off.

system=flatcar
api_hosts=("${masters[@]}")
step connect_everything
step describe_the_cluster
step tutorial create
step provision "${masters[@]}" worker-1

step start_waiting
step start_the_clock
step boot master-3 master-2 master-1
step start_sampling_doctor master-1
step start_sampling_doctor master-3
step it_hands_off master-1
step waiting_ends_well
step print_timing master-1
step kubeadm_has_finished "${masters[@]}"
step the_manifests_are_applied
step the_units_are_valid master-1
step the_token_is_short_lived

step boot worker-1
step tutorial add-worker
step provision worker-2
step boot worker-2
step tutorial approve
step the_nodes_are "${masters[@]}" "${workers[@]}"
step wait_until test -e master-1/var/lib/pilotlight/all-joined
step kubelets_refuse_strangers worker-1
step no_key_is_on worker-1
step no_key_is_on worker-2
step doctor_raised_no_false_alarm master-1 master-3
step no_error_is_in_the_journal "${masters[@]}" "${workers[@]}"
step no_secret_is_in_a_journal
step the_cluster_outlives master-1 master-2
