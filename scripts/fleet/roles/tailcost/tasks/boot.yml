# SPDX-License-Identifier: GPL-2.0
---
- name: Boot once
  block:
    - name: Set the next boot
      ansible.builtin.script: >-
        next-boot.sh set {{ tailcost_run.release }} {{ tailcost_run.cmdline | quote }}

    - name: Reboot
      ansible.builtin.reboot:
        msg: tailcost boots {{ tailcost_run.release }} once
        reboot_timeout: "{{ tailcost_reboot_timeout }}"

  always:
    - name: Take the entry out again
      ansible.builtin.script: next-boot.sh clear
