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
