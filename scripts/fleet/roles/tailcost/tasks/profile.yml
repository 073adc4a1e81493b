# SPDX-License-Identifier: GPL-2.0
---
# A new folder, so that no profile of an earlier day is added to these.
- name: Name one folder for all hosts # noqa: run-once[task]
  ansible.builtin.set_fact:
    tailcost_profile_folder: "{{ tailcost_profiles | expanduser | realpath }}/{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}"
  run_once: true

- name: Copy the suite
  ansible.builtin.copy:
    src: "{{ tailcost_binary | expanduser | realpath }}"
    dest: "{{ tailcost_folder }}/"
    mode: "0755"

- name: Remove the last profile
  ansible.builtin.file:
    path: "{{ tailcost_folder }}/profile"
    state: absent

- name: Record
  ansible.builtin.command:
    argv: "{{ ['./' ~ (tailcost_binary | realpath | basename), '--snapshot', 'profile'] + tailcost_profile_arguments | map('string') }}"
    chdir: "{{ tailcost_folder }}"
  environment:
    TAILCOST_LABEL: "{{ inventory_hostname }}"
  changed_when: true

- name: Fetch the profile
  ansible.builtin.fetch:
    src: "{{ tailcost_folder }}/profile"
    dest: "{{ tailcost_profile_folder }}/{{ inventory_hostname }}.jsonl"
    flat: true
