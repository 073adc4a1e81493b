# SPDX-License-Identifier: GPL-2.0
---
- name: Install one kernel
  vars:
    tailcost_debs: "{{ tailcost_folder }}/debs/{{ tailcost_kernel.id }}"
  block:
    - name: Copy the package files
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "{{ tailcost_debs }}/"
        mode: "0644"
      loop: "{{ tailcost_kernel.files }}"

    - name: Install out of GRUB's sight
      ansible.builtin.script: >-
        install.sh {{ tailcost_kernel.release }} {{ tailcost_kernel.id }}
        {{ tailcost_debs | quote }} {{ tailcost_kernel.names | join(' ') }}
      register: tailcost_install
      changed_when: "'installed' in tailcost_install.stdout_lines"

  rescue:
    - name: Give up on this kernel
      ansible.builtin.set_fact:
        tailcost_problems: >-
          {{ tailcost_problems | combine({tailcost_kernel.release: ansible_failed_result | tailcost_reason}) }}
