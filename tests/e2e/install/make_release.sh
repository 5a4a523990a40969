#!/bin/bash
# Usage: make_release.sh BUILD_DIR FOLDER
# Makes the three packages, and in FOLDER/next a later .rpm to upgrade to.
set -euo pipefail
rm -rf "$2"
cpack --config "$1/CPackConfig.cmake" -B "$2"
cpack --config "$1/CPackConfig.cmake" -B "$2/next" -G RPM -D PROFD_REVISION=2
rm -r "$2"/{.,next}/_CPack_Packages
ls "$2"/{profd-*.tar.gz,profd_*-1_*.deb,profd-*-1.*.rpm,next/profd-*-2.*.rpm}
