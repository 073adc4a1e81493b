# SPDX-License-Identifier: GPL-2.0
---
# The kernels to boot. With none, the running kernel is measured and the host is not rebooted.
#   - release: what uname -r must say
#     packages: names for the host's apt, or .deb files here; leave out if it is in /boot
tailcost_kernels: []
# Any of on, off, lfence and its. With none, the kernel chooses.
tailcost_retpoline: []
# More kernel arguments.
tailcost_append: ""
# Boots of each kernel in each mode, or runs if the host is not rebooted.
tailcost_boots: 5
tailcost_arguments: [-a, "tailcall_cost,tailcall_cost_merged,tailcall_limit"]

# For profile.yml. --misses, and the names, ids, pins or interfaces to profile, may follow.
tailcost_profile_arguments: [--seconds, "10"]

# On this machine, from the current folder.
tailcost_results: results/fleet
tailcost_profiles: results/profiles
tailcost_binary: "{{ role_path }}/../../../../build/test_progs-static"
# On the host.
tailcost_folder: /var/lib/tailcost

# In seconds.
tailcost_reboot_timeout: 900
tailcost_run_timeout: 3600
