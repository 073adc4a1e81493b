# SPDX-License-Identifier: GPL-2.0
# ansible-playbook -i INVENTORY scripts/fleet/measure.yml. See docs/fleet.md.
---
- name: Measure tail calls # noqa: run-once[play]
  hosts: all
  # No host waits for another's reboot.
  strategy: free
  gather_facts: false
  become: true
  roles:
    - tailcost
