# Nobody logs in: a fault, its cure and the hand-off are seen from a laptop and at the console.

masters=(master-1)
hosts=(bootstrap master-1)
# To agetty, the backslash would start an escape.
manifest='bootstrap/opt/pilotlight/manifests/typo\e.yaml'

step build_network
step start_etcd
step render_assets
step create_bootstrap_host
step lay_out_like_coreos
step create_masters
step generate_config -- --masters 1 --approve-csrs
step run_ignition
printf 'apiVersion: v1\nkind: ConfigMap\nmetadata: {name: Not_A_Name}\n' >"$manifest"

step attach_console
step start_waiting_on_the_laptop
step power_on bootstrap
step the_service_is_up
step the_sandbox_holds
step the_laptop_shows Not_A_Name
step the_console_shows Not_A_Name
sed -i s/Not_A_Name/a/ "$manifest"
step the_laptop_shows_the_cure Not_A_Name

step power_on master-1
step wait_until is_in_state inactive failed
step the_onlooker_sees_the_hand_off
