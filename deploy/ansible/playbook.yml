# ansible-playbook -i INVENTORY -e profd_deb=/path/to/profd.deb deploy/ansible/playbook.yml
- name: Record CPU profiles on every host
  hosts: all
  become: true
  gather_facts: false
  roles:
    - profd
