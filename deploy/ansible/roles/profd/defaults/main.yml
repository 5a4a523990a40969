# Packages on the control node, for hosts with apt and with dnf. A host whose kind is empty installs
# from its own sources.
profd_deb: ""
profd_rpm: ""
# The version to install from those sources. Empty for any.
profd_version: ""

# Settings in the shape of profd.toml. A trigger replaces a shipped one of its name.
#   profd_settings:
#     history: {disk: 4GiB}
#     labels: {rack: r7}
#     trigger:
#       - {name: stalled, when: io_pressure, above: 40, for: 10s}
profd_settings: {}

# Contents of files in /etc/profd that only root may read, by name: keys, certificates, a token.
profd_secrets: {}

# Existing users who may take snapshots.
profd_users: []
