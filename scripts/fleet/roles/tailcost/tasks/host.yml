# SPDX-License-Identifier: GPL-2.0
---
- name: Copy the suite
  ansible.builtin.copy:
    src: "{{ item }}"
    dest: "{{ tailcost_folder }}/"
    mode: "0755"
  loop: "{{ [tailcost_plan.binary, 'measure.sh'] if tailcost_plan.runs else [] }}"

- name: Install the kernels
  ansible.builtin.include_tasks: install.yml
  loop: "{{ tailcost_plan.kernels }}"
  loop_control:
    loop_var: tailcost_kernel
    label: "{{ tailcost_kernel.release }}"

- name: Make the missing runs
  ansible.builtin.include_tasks: run.yml
  loop: "{{ tailcost_plan.runs }}"
  loop_control:
    loop_var: tailcost_run
    label: "{{ tailcost_run.file }}"

# This runs even if no run was missing: an earlier playbook may have been cut off just before it.
- name: Leave no host on a trial kernel, or with its mitigations off
  ansible.builtin.include_tasks: restore.yml
  when: tailcost_plan.reboots

- name: Report what is still missing
  ansible.builtin.fail:
    msg: "{{ tailcost_problems }}"
  when: tailcost_problems is truthy
