#!/bin/bash
# Tools that pack and inspect the host packages, and a Debian system with systemd to install them on.
set -euo pipefail

if ! command -v rpmbuild >/dev/null || ! command -v mmdebstrap >/dev/null || ! command -v mke2fs >/dev/null; then
  DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 --no-install-recommends \
    rpm mmdebstrap e2fsprogs
fi

cache="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test/systemd"
if [ ! -f "$cache/root.img" ]; then
  mkdir -p "$cache"
  rm -rf "$cache/root"
  mmdebstrap --variant=essential --include=systemd,systemd-sysv,iproute2,libstdc++6 \
    --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
    --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt=force-unsafe-io \
    bookworm "$cache/root.tar" "deb $(bash .ci/debian-mirror.sh) bookworm main"
  mkdir "$cache/root"
  tar -C "$cache/root" --exclude='./dev/*' -xf "$cache/root.tar"
  mke2fs -q -t ext4 -d "$cache/root" "$cache/root.new" 2G
  rm -rf "$cache/root" "$cache/root.tar"
  mv "$cache/root.new" "$cache/root.img"
fi
