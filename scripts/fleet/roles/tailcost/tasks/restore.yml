# SPDX-License-Identifier: GPL-2.0
---
- name: Take out any entry that was left
  ansible.builtin.script: next-boot.sh clear
  register: tailcost_cleared
  changed_when: "'cleared' in tailcost_cleared.stdout_lines"

- name: Ask which entry was booted
  ansible.builtin.command: cat /proc/cmdline
  register: tailcost_cmdline
  changed_when: false

- name: Reboot into the default entry
  ansible.builtin.reboot:
    msg: tailcost returns to the default kernel
    reboot_timeout: "{{ tailcost_reboot_timeout }}"
  when: "' tailcost.boot=' in tailcost_cmdline.stdout"
