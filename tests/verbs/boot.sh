#!/usr/bin/env bash
# boot.sh FOLDER COMMAND [ARG...]: runs a command under Debian's kernel in QEMU, and gives its status. The guest sees this
# machine's files read-only, and has no way to any network. FOLDER keeps the kernel between runs.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
here=$(dirname "$(readlink -f "$0")")
kernel=$1/kernel
shift
if [[ $(uname -m) != x86_64 ]]; then
  echo "verbs: the guest runs this machine's programs, and is set up only for x86-64" >&2
  exit 1
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Unpacked, not installed: this machine's own boot stays as it is.
if [[ ! -d $kernel ]]; then
  package=$(apt-cache show --no-all-versions linux-image-amd64 | sed -En 's/^Depends: ([^ ,]+).*/\1/p')
  echo "verbs: downloading $package" >&2
  (cd "$scratch" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$package")
  rm -rf "$kernel.partial"
  mkdir -p "$kernel.partial"
  dpkg-deb --extract "$scratch/$package"_*.deb "$kernel.partial"
  [[ -e $kernel.partial/lib ]] || ln -s usr/lib "$kernel.partial/lib"
  depmod --basedir "$kernel.partial" "${package#linux-image-}"
  mv "$kernel.partial" "$kernel"
fi
image=$(echo "$kernel"/boot/vmlinuz-*)

initrd=$scratch/initrd
mkdir -p "$initrd"/{bin,modules}
cp "$(command -v busybox)" "$initrd/bin/"
cp "$here/init.sh" "$initrd/init"
# The number in front of each name keeps modprobe's order.
count=100
while read -r module; do
  cp "$module" "$initrd/modules/$((count++))-${module##*/}"
done < <(modprobe --dirname "$kernel" --set-version "${image##*/vmlinuz-}" --show-depends --all \
  virtio_pci 9pnet_virtio 9p dummy veth crc32_generic rdma_rxe rdma_ucm | sed -En 's/^insmod ([^ ]+).*/\1/p' | awk '!met[$0]++')
printf 'cd %q && exec env -i PATH=%q %s\n' "$PWD" "$PATH" "$(printf '%q ' "$@")" >"$initrd/command"
(cd "$initrd" && find . | cpio --create --format=newc --quiet) >"$scratch/initrd.cpio"

# The three serial ports carry the kernel's log, the command's output and its status.
timeout --foreground 1h qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4G -nodefaults -display none -no-reboot \
  -kernel "$image" -initrd "$scratch/initrd.cpio" -append 'console=ttyS0 quiet panic=-1 mitigations=off' \
  -virtfs local,path=/,mount_tag=files,security_model=none,readonly=on,multidevs=remap \
  -serial "file:$scratch/console" -serial stdio -serial "file:$scratch/status" </dev/null || true
status=$(tr -dc 0-9 <"$scratch/status")
if [[ -z $status ]]; then
  cat "$scratch/console" >&2
  echo "verbs: the guest ended before its command did" >&2
fi
exit "${status:-1}"
