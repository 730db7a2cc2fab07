#!/usr/bin/env bash
# OpenMPI, rootless podman and HTCondor, for the tests of the drivers and operations.
set -euo pipefail

packages=(openmpi-bin libopenmpi-dev gcc podman crun runc catatonit uidmap busybox-static)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  # Exit status 101 from policy-rc.d keeps a package from starting its services.
  if [ ! -e /usr/sbin/policy-rc.d ]; then
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
  fi
  DEBIAN_FRONTEND=noninteractive apt-get install -y -q -o DPkg::Lock::Timeout=600 --no-install-recommends "${packages[@]}"
fi

cache="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test"
if [ ! -x "$cache/htcondor/bin/condor_q" ]; then
  micromamba create -y -q -p "$cache/htcondor" -c conda-forge htcondor-utils
fi

# conda-forge has HTCondor's tools but not its daemons, and Debian 12 has neither. Debian 13's are
# unpacked with their libraries, not installed, and each runs through its own dynamic loader.
daemons="$cache/htcondor-daemons"
if [ ! -x "$daemons/condor_schedd" ]; then
  apt="$daemons/apt"
  mkdir -p "$apt"/{lists/partial,archives/partial,none} "$daemons/root"
  : >"$apt/status"
  echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(bash .ci/debian-mirror.sh) trixie main" >"$apt/sources.list"
  own=(-qq -o Dir::Etc::sourcelist="$apt/sources.list" -o Dir::Etc::sourceparts="$apt/none" -o Dir::State="$apt"
    -o Dir::State::status="$apt/status" -o Dir::Cache="$apt")
  apt-get "${own[@]}" update
  apt-get "${own[@]}" install -y --download-only --no-install-recommends condor
  for deb in "$apt"/archives/{condor_,lib,zlib}*.deb; do dpkg-deb -x "$deb" "$daemons/root"; done
  rm -rf "$apt"
  lib="$daemons/root/usr/lib/$(uname -m)-linux-gnu"
  for daemon in condor_collector condor_schedd; do
    printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' "$(echo "$lib"/ld-linux-*)" \
      "$lib:$daemons/root/usr/lib:$daemons/root/usr/lib/condor" "$daemons/root/usr/sbin/$daemon" >"$daemons/$daemon"
    chmod +x "$daemons/$daemon"
  done
fi
