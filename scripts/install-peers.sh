#!/usr/bin/env bash
# Fetches the schedulers that `npm run bench -- peers` compares Berth with. Run it as root, on Debian.
set -euo pipefail
cache="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test"

if [ ! -x "$cache/slurm/usr/sbin/slurmctld-wlm" ]; then
  apt-get install -y -o DPkg::Lock::Timeout=600 --no-install-recommends libhwloc15 libnuma1 libmunge2
  # Unpacked and not installed, since installing them adds users and starts services.
  downloads=$(mktemp -d)
  trap 'rm -rf "$downloads"' EXIT
  (cd "$downloads" && apt-get download munge slurm-client slurm-wlm-basic-plugins slurmctld slurmd)
  mkdir -p "$cache/slurm"
  for package in "$downloads"/*.deb; do dpkg-deb --extract "$package" "$cache/slurm"; done
fi

if [ ! -x "$cache/nomad/bin/nomad" ]; then
  micromamba create -y -q -p "$cache/nomad" -c conda-forge nomad
fi
