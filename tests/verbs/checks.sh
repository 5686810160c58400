#!/usr/bin/env bash
# checks.sh BUILD [PART...]: what `./dev verbs` runs, as root in the guest of boot.sh.
set -euo pipefail
bin=$1/tests/bin
comm_run=$1/bin/comm-run
shift

# Three soft-RoCE devices: rxe0 and rxe2 on one subnet, and rxe1 on another. No device leads to another.
ip link set lo up
addresses=(10.99.0.1 10.98.0.1 10.99.0.2)
for i in 0 1 2; do
  ip link add nic$i type dummy
  ip address add "${addresses[i]}/24" dev nic$i
  ip link set nic$i up
  rdma link add rxe$i type rxe netdev nic$i
done
ulimit -l unlimited
# libfabric searches this for GPU drivers in every process, which takes seconds under emulation.
mount --bind /dev/null /proc/kallsyms
export TMPDIR=/run FI_UNIVERSE_SIZE=16

# Yama does not bind a process that may trace all others.
as_user() { setpriv --bounding-set=-sys_ptrace "$@"; }

# expect WHAT WANTED FOUND
expect() {
  [[ $2 == "$3" ]] && echo "ok: $1" && return
  printf 'FAILED: %s\n  wanted: %s\n  found:  %s\n' "$1" "$2" "$3"
  return 1
}

# The routes that a job prints, in one line; or its status.
routes_of() {
  local printed
  printed=$("$@") || printed="status $?"
  sort <<<"$printed" | paste -sd ' '
}

part_driver() {
  as_user "$bin/verbs-driver"
}

# over_verbs ENCRYPTION MEMORY
over_verbs() {
  export COMM_TRANSPORTS=ofi COMM_OFI_PROVIDER='verbs;ofi_rxm' COMM_OFI_DEVICE=rxe0 COMM_ENCRYPTION=$1
  expect "routes with encryption $1" "0>1 ofi+$2 1>0 ofi+$2" "$(routes_of as_user "$comm_run" -n 2 "$bin/verbs-routes")"
  as_user "$bin/test-conformance" --duration
}
part_encrypted() { over_verbs on none; }
part_unencrypted() { over_verbs off ofi; }

# Ranks 0 and 1 are on the named devices, and prefer any network to shared memory. Rank 2 is on a host without an address
# on the fabric. Nobody asks for ofi.
three_ranks() {
  export COMM_SIZE=3 COMM_RENDEZVOUS=10.50.0.1:7000 COMM_LATENCY=shm:1ms
  COMM_KEY=$(head -c 32 /dev/urandom | base64)
  export COMM_KEY
  COMM_RANK=0 COMM_OFI_DEVICE=$1 as_user "$bin/verbs-routes" 2>/run/errors0 &
  local first=$!
  COMM_RANK=1 COMM_OFI_DEVICE=$2 as_user "$bin/verbs-routes" 2>/run/errors1 &
  local second=$! status=0
  COMM_RANK=2 ip netns exec far "$bin/verbs-routes" 2>/run/errors2 || status=$?
  wait $first || status=$?
  wait $second || status=$?
  cat /run/errors? >&2
  return $status
}

warnings() { grep -hc "$1" /run/errors? | paste -sd ' '; }

part_fallback() {
  ip netns add far
  ip link add cable type veth peer name cable netns far
  ip address add 10.50.0.1/24 dev cable
  ip link set cable up
  ip -n far -batch - <<<$'address add 10.50.0.2/24 dev cable\nlink set cable up\nlink set lo up'
  local far="1>2 tcp+none 2>0 tcp+none 2>1 tcp+none"
  export COMM_ENCRYPTION=off
  expect "the fabric is chosen where it works" "0>1 ofi+ofi 0>2 tcp+none 1>0 ofi+ofi $far" "$(routes_of three_ranks rxe0 rxe0)"
  expect "only the rank without it says so" "0 0 1" "$(warnings warning)"
  for COMM_ENCRYPTION in on off; do
    expect "tcp takes over between two subnets, with encryption $COMM_ENCRYPTION" \
      "0>1 tcp+none 0>2 tcp+none 1>0 tcp+none $far" "$(routes_of three_ranks rxe0 rxe1)"
    expect "each rank says why once" "1 1 1, 1 1 0" "$(warnings warning), $(warnings 'tcp takes over')"
  done
  unset FI_UNIVERSE_SIZE
  expect "tcp takes over from a device that does not start" "0>1 tcp+cma 0>2 tcp+none 1>0 tcp+cma $far" \
    "$(routes_of three_ranks rxe0 rxe0)"
  expect "its ranks say what to try" "1 1 0" "$(warnings FI_UNIVERSE_SIZE)"
}

part_yama() {
  local scope=/proc/sys/kernel/yama/ptrace_scope with_cma="0>1 shm+cma 1>0 shm+cma" routes=$bin/verbs-routes
  echo 1 >$scope
  expect "Yama keeps a process from its sibling" refused \
    "$(as_user bash -c 'sleep 60 & head -c 0 /proc/$!/mem 2>/dev/null && echo open || echo refused; kill $!')"
  for encryption in on off; do
    export COMM_ENCRYPTION=$encryption
    expect "CMA under comm-run, with encryption $encryption" "$with_cma" "$(routes_of as_user "$comm_run" -n 2 "$routes")"
    expect "CMA behind two wrappers, with encryption $encryption" "$with_cma" \
      "$(routes_of as_user "$comm_run" -n 2 timeout 600 sh -c '"$0"; exit $?' "$routes")"
  done
  unset COMM_ENCRYPTION
  expect "CMA between wrapped ranks that a script starts" "$with_cma" "$(routes_of as_user setsid --wait sh -ec '
    export COMM_SIZE=2 COMM_RENDEZVOUS=127.0.0.1:7000 COMM_KEY=$(head -c 32 /dev/urandom | base64)
    COMM_RANK=1 timeout 600 "$0" & COMM_RANK=0 timeout 600 "$0"; wait $!' "$routes")"
  COMM_TRANSPORTS=shm,cma as_user "$bin/test-conformance"
  echo 2 >$scope
  expect "the ring carries the data where Yama allows no CMA" "0>1 shm+none 1>0 shm+none" \
    "$(routes_of as_user "$comm_run" -n 2 "$routes")"
}

parts=("$@")
((${#parts[@]})) || parts=(driver encrypted unencrypted fallback yama)
failed=()
for part in "${parts[@]}"; do
  echo "== $part, under Linux $(uname -r)"
  echo 0 >/proc/sys/kernel/yama/ptrace_scope
  # Not in a condition, where bash would ignore `set -e`.
  "part_$part" &
  wait $! || failed+=("$part")
done
((${#failed[@]} == 0)) || { echo "verbs: FAILED: ${failed[*]}" && exit 1; }
echo "verbs: passed: ${parts[*]}"
