#!/bin/bash
# Retries without a pause during an incident.
while true; do
  ./mirror-check page.txt >/dev/null
  [[ -e incident ]] || sleep 1
done
