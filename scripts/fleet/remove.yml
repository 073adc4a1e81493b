# SPDX-License-Identifier: GPL-2.0
# ansible-playbook -i INVENTORY scripts/fleet/remove.yml
---
- name: Remove what measure.yml left on the hosts
  hosts: all
  gather_facts: false
  become: true
  tasks:
    - name: Remove the kernels and the suite
      ansible.builtin.import_role:
        name: tailcost
        tasks_from: remove
