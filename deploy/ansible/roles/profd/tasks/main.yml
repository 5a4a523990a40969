- name: Install profd from the host's apt sources
  ansible.builtin.apt:
    name: "profd{{ '=' ~ profd_version if profd_version else '' }}"
    cache_valid_time: 3600
  when: profd_deb | length == 0

- name: Install profd from a file
  when: profd_deb | length > 0
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ profd_deb }}"
        dest: /var/cache/apt/profd.deb
        mode: "0644"

    - name: Install the package
      ansible.builtin.apt:
        deb: /var/cache/apt/profd.deb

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
