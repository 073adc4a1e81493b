# SPDX-License-Identifier: GPL-2.0
---
- name: Make one run
  when: tailcost_run.release not in tailcost_problems and tailcost_run.folder not in tailcost_problems
  vars:
    # Only a file that passed every check gets a name that tailcost reads.
    tailcost_unchecked: "{{ tailcost_run.folder }}/rejected"
  block:
    - name: Boot the kernel once
      ansible.builtin.include_tasks: boot.yml
      when: tailcost_plan.reboots

    - name: Check the kernel and the mode, and measure
      ansible.builtin.command:
        argv: >-
          {{ [tailcost_folder ~ '/measure.sh', tailcost_run.release, tailcost_run.marker, tailcost_run.jump]
             + tailcost_plan.arguments }}
      environment:
        TAILCOST_LABEL: "{{ tailcost_run.label }}"
        TAILCOST_ORIGIN: "{{ tailcost_run.origin }}"
      timeout: "{{ tailcost_run_timeout }}"
      register: tailcost_measured
      changed_when: true
      # A failed test leaves results, which say what failed.
      failed_when: tailcost_measured.rc | default(-1) not in [0, 1]

    - name: Fetch the results
      ansible.builtin.fetch:
        src: "{{ tailcost_folder }}/results"
        dest: "{{ tailcost_unchecked }}"
        flat: true

    - name: Check the results
      ansible.builtin.fail:
        msg: "{{ tailcost_objection }}; see {{ tailcost_unchecked }}"
      vars:
        tailcost_objection: "{{ tailcost_unchecked | tailcost_objection(tailcost_run) }}"
      when: tailcost_objection is truthy

    - name: Keep the results
      ansible.builtin.command:
        argv: [mv, "{{ tailcost_unchecked }}", "{{ tailcost_run.file }}"]
      delegate_to: localhost
      vars:
        ansible_become: false
      changed_when: true

  rescue:
    - name: Give up on this kernel in this mode
      ansible.builtin.set_fact:
        tailcost_problems: >-
          {{ tailcost_problems | combine({tailcost_run.folder: ansible_failed_result | tailcost_reason}) }}
