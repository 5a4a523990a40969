galaxy_info:
  description: Installs and configures profd, the flight recorder for CPU profiles
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
      versions: [bullseye, bookworm, trixie]
dependencies: []
