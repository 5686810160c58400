#!/bin/busybox sh
# The guest's first process. It mounts the host's files as its root, and runs /command there.
if [ $# = 0 ]; then
  /bin/busybox --install -s /bin
  for module in /modules/*; do insmod "$module"; done
  mkdir /files
  mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 files /files || exit
  mount -t proc proc /files/proc
  mount -t sysfs sysfs /files/sys
  mount -t devtmpfs devtmpfs /files/dev
  mkdir /files/dev/shm
  ln -s /proc/self/fd /files/dev/fd
  for writable in run dev/shm; do mount -t tmpfs tmpfs /files/$writable; done
  cp /bin/busybox /init /command /files/run/
  # With chroot in place of this, the kernel would refuse user namespaces.
  exec switch_root /files /run/busybox sh /run/init switched
fi
/run/busybox stty -F /dev/ttyS1 -onlcr
/bin/bash /run/command </dev/null >/dev/ttyS1 2>&1
echo $? >/dev/ttyS2
/run/busybox poweroff -f
