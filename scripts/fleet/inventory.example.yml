# SPDX-License-Identifier: GPL-2.0
# Every setting is in roles/tailcost/defaults/main.yml, and can be given per group or per host.
---
all:
  vars:
    ansible_pipelining: true
  children:
    # Rebooted five times for each kernel and mode, then once more into the default entry.
    lab:
      vars:
        tailcost_retpoline: ["on", "off"]
      hosts:
        lab1.example:
          tailcost_kernels:
            # From the host's apt sources.
            - release: 6.12.117+deb13-amd64
              packages: [linux-image-6.12.117+deb13-amd64]
        lab2.example:
          tailcost_kernels:
            # Already in the host's /boot.
            - release: 6.1.0-35-amd64
            # A file on this machine would be: packages: [../linux-image-6.12.0-mine_1_amd64.deb]
    # Names no kernel, so it is measured as it runs and never rebooted.
    untouched:
      hosts:
        build1.example:
