- name: Install profd from the host's repositories
  ansible.builtin.dnf:
    name: "profd{{ '-' ~ profd_version if profd_version else '' }}"
  when: profd_rpm | length == 0

- name: Install profd from a file
  when: profd_rpm | length > 0
  block:
    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ profd_rpm }}"
        dest: /var/cache/profd.rpm
        mode: "0644"

    - name: Install the package, which is not signed
      ansible.builtin.dnf:
        name: /var/cache/profd.rpm
        disable_gpg_check: true
