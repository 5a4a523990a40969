# Runs during installation, and writes the unit and a first config for the prefix.
get_filename_component(prefix "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
cmake_path(ABSOLUTE_PATH bindir BASE_DIRECTORY "${prefix}")

# A system prefix uses /etc, where profd looks by default. A private one touches nothing outside.
set(command "${bindir}/profd")
if(command MATCHES " ")
  set(command "\"${command}\"")
endif()
if(prefix MATCHES "^(/|/usr|/usr/local)$")
  set(etc /etc/profd)
else()
  set(etc "${prefix}/etc/profd")
  string(APPEND command " --config \"${etc}/profd.toml\"")
endif()

file(INSTALL "${source}/systemd/profd.service" DESTINATION "${prefix}/lib/systemd/system")
file(READ "${source}/systemd/profd.service" unit)
string(REPLACE "=/usr/bin/profd" "=${command}" unit "${unit}")
file(WRITE "$ENV{DESTDIR}${prefix}/lib/systemd/system/profd.service" "${unit}")

file(INSTALL DESTINATION "${etc}/conf.d" TYPE DIRECTORY FILES "")
if(EXISTS "$ENV{DESTDIR}${etc}/profd.toml")
  message(STATUS "Keeping: $ENV{DESTDIR}${etc}/profd.toml")
else()
  file(INSTALL "${source}/config/profd.toml" DESTINATION "${etc}")
endif()
