# SPDX-License-Identifier: GPL-2.0
---
- name: Ask what is running
  ansible.builtin.command: uname -r
  register: tailcost_running
  changed_when: false
  check_mode: false

- name: Work out what is missing
  ansible.builtin.set_fact:
    tailcost_plan: "{{ tailcost_settings | tailcost_plan }}"
    # By results folder, or by release for a kernel that could not be installed.
    tailcost_problems: {}
  vars:
    tailcost_settings:
      host: "{{ inventory_hostname }}"
      connection: "{{ ansible_connection | default('ssh') }}"
      running: "{{ tailcost_running.stdout }}"
      kernels: "{{ tailcost_kernels }}"
      retpoline: "{{ tailcost_retpoline }}"
      append: "{{ tailcost_append }}"
      boots: "{{ tailcost_boots }}"
      arguments: "{{ tailcost_arguments }}"
      results: "{{ tailcost_results }}"
      binary: "{{ tailcost_binary }}"

- name: Refuse settings that cannot work
  ansible.builtin.fail:
    msg: "{{ tailcost_plan.problem }}"
  when: tailcost_plan.problem is defined

- name: Show what is missing
  ansible.builtin.debug:
    msg: "{{ tailcost_plan.runs | map(attribute='file') }}"

- name: Measure
  ansible.builtin.include_tasks: host.yml
  when: not ansible_check_mode and (tailcost_plan.runs is truthy or tailcost_plan.reboots)
