#!/usr/bin/env bash
# Prints the address of the Debian archive that this machine's apt uses.
set -euo pipefail
# shellcheck disable=SC2016 # apt expands the field itself.
apt-get indextargets --format '$(REPO_URI)' 'Created-By: Packages' 'Label: Debian' | sed -n 1p
