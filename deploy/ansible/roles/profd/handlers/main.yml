- name: Restart profd
  ansible.builtin.systemd:
    name: profd
    state: restarted

- name: Reload profd
  ansible.builtin.systemd:
    name: profd
    state: reloaded
