#!/bin/busybox sh
# The guest's first process. BERTH_* come from the kernel's command line.
set -e
export PATH=/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin HOME=/root
/bin/busybox mkdir -p /proc /sys /dev /tmp /run /root /home/alice /mnt /var/tmp
/bin/busybox --install -s /usr/bin

# Container runtimes cannot pivot_root away from the initramfs itself, but can from a bind mount of it.
if [ "$1" != rooted ]; then
  mount --bind / /mnt
  cd /mnt
  mount --move . /
  exec chroot . /init rooted
fi

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mkdir -p /dev/shm /dev/pts
mount -t tmpfs shm /dev/shm
mount -t devpts pts /dev/pts
ln -s /proc/self/fd /dev/fd
chmod 755 /
chmod 1777 /tmp /var/tmp
chown 1000:1000 /home/alice
hostname guest
ip link set lo up
for module in /modules/*.ko; do insmod "$module"; done

if [ "$BERTH_CGROUPS" = v2 ]; then
  mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
else
  # As systemd mounts them on a hybrid host.
  mount -t tmpfs cgroups /sys/fs/cgroup
  for name in cpu,cpuacct cpuset memory devices freezer pids blkio hugetlb net_cls,net_prio perf_event rdma; do
    mkdir "/sys/fs/cgroup/$name"
    mount -t cgroup -o "$name" cgroup "/sys/fs/cgroup/$name"
  done
  mkdir /sys/fs/cgroup/systemd /sys/fs/cgroup/unified
  mount -t cgroup -o none,name=systemd cgroup /sys/fs/cgroup/systemd
  mount -t cgroup2 cgroup2 /sys/fs/cgroup/unified
fi

# zram writes at once, so no result depends on how fast an emulated disk is.
echo 512M >/sys/block/zram0/disksize
mkswap /dev/zram0
swapon /dev/zram0
until [ -c /dev/vport*p1 ]; do sleep 0.1; done

# Not exec: this shell must stay to reap orphans.
node /server.mjs /dev/vport*p1 || true
poweroff -f
