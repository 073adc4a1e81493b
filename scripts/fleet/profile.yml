# SPDX-License-Identifier: GPL-2.0
# ansible-playbook -i INVENTORY scripts/fleet/profile.yml. See docs/fleet.md.
---
- name: Profile the tail calls that are running
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Record and fetch a profile
      ansible.builtin.import_role:
        name: tailcost
        tasks_from: profile
