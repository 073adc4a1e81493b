# SPDX-License-Identifier: GPL-2.0
---
- name: Take out any entry that was left
  ansible.builtin.script: next-boot.sh clear
  register: tailcost_cleared
  changed_when: "'cleared' in tailcost_cleared.stdout_lines"

- name: Remove the kernels and the suite
  ansible.builtin.script: remove.sh {{ tailcost_folder | quote }}
