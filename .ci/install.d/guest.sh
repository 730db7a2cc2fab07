#!/bin/bash
# QEMU and a kernel for the test guest. The kernel is unpacked into the cache, never installed.
set -euo pipefail

packages=(qemu-system-x86 busybox-static cpio e2fsprogs gcc libc6-dev)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1; then
  DEBIAN_FRONTEND=noninteractive apt-get install -y -o DPkg::Lock::Timeout=600 --no-install-recommends "${packages[@]}"
fi

guest="${XDG_CACHE_HOME:-$HOME/.cache}/berth-test/guest"
[ -e "$guest/vmlinuz" ] && exit 0

mkdir -p "$guest"
download=$(mktemp -d)
trap 'rm -rf "$download"' EXIT
image=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ && !found++ { print $2 }')
(cd "$download" && apt-get -o APT::Sandbox::User=root download "$image")
dpkg-deb -x "$download"/*.deb "$guest/kernel"
cp "$guest"/kernel/boot/vmlinuz-* "$guest/vmlinuz.part"
mv "$guest/vmlinuz.part" "$guest/vmlinuz"
