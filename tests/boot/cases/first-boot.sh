# A host laid out like Fedora CoreOS takes three masters from nothing to hand-off.

step build_network
step start_etcd
step start_registry
step render_assets
step create_bootstrap_host
step lay_out_like_coreos
step create_masters
step generate_config --extract "http:$registry/tools:1=/bin/busybox" --extract-to /opt/tools -- \
    --masters 3 --approve-csrs
step run_ignition

step power_on bootstrap
step sample_doctor bootstrap /usr/local/bin/pilotlight
step start_waits_for_the_registry
step connect_registry
step the_service_is_up
step the_extracted_program_runs /opt/tools/busybox
step the_sandbox_holds
step the_temporary_control_plane_answers
step the_empty_status_is_repaired
step journalctl_explains_the_repair
step it_waits_for_masters
step the_login_hint_works

for host in "${masters[@]}"; do
    step power_on "$host"
done
step it_hands_off
step doctor_found_no_error
step the_pilot_light_is_out
step every_master_answers
step pilotlight_approved_every_certificate
step no_secret_is_in_the_journal
transcript >"$results/journal.txt"
