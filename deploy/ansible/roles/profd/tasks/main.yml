- name: Find the package manager
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", pkg_mgr]
  when: ansible_facts.pkg_mgr is not defined

- name: Install with apt
  ansible.builtin.import_tasks: apt.yml
  when: ansible_facts.pkg_mgr == "apt"

- name: Install with dnf
  ansible.builtin.import_tasks: dnf.yml
  when: ansible_facts.pkg_mgr != "apt"

- name: Let users take snapshots
  ansible.builtin.user:
    name: "{{ item }}"
    groups: profd
    append: true
  loop: "{{ profd_users }}"

- name: Write keys and tokens
  ansible.builtin.copy:
    content: "{{ item.value }}"
    dest: "/etc/profd/{{ item.key }}"
    mode: "0600"
  loop: "{{ profd_secrets | dict2items }}"
  no_log: true
  notify: Reload profd

# The package's own profd.toml stays untouched, so that upgrades ask no question.
- name: Write the settings
  ansible.builtin.template:
    src: settings.toml.j2
    dest: /etc/profd/conf.d/50-ansible.toml
    mode: "0644"
    validate: profd --check-config --config %s
  notify: Reload profd

- name: Note the settings that a reload cannot apply
  ansible.builtin.copy:
    content: "{{ fixed | to_json(sort_keys=true) }}\n"
    dest: /etc/profd/.ansible-restart
    mode: "0644"
  vars:
    fixed:
      - "{{ profd_settings.state_dir | default('') }}"
      - "{{ profd_settings.server.socket | default('') }}"
      - "{{ profd_settings.http.listen | default('') }}"
      - "{{ profd_settings.http.tls | default('') }}"
  notify: Restart profd

- name: Apply the settings
  ansible.builtin.meta: flush_handlers

- name: Run profd, now and at boot
  ansible.builtin.systemd:
    name: profd
    state: started
    enabled: true
