#!/usr/bin/env bash
# two_hosts.sh mpirun|rendezvous PROGRAM [ARG...]
# Runs PROGRAM as four ranks, two on each of two hosts made of network namespaces. The caller gives it network and mount
# namespaces of its own, which are the first host; so all is gone when it ends.
set -euo pipefail

if [[ $1 == remote-shell ]]; then
  # mpirun's stand-in for ssh: remote-shell HOST COMMAND...
  exec ip netns exec far unshare --uts sh -c "hostname far; ${*:3}"
fi

source "$(dirname "$0")/make_hosts.sh"

if [[ $1 == mpirun ]]; then
  passed=()
  for name in "${!COMM_@}"; do passed+=(-x "$name"); done
  exec mpirun.openmpi --allow-run-as-root --bind-to none --host $near:2,$far:2 -n 4 "${passed[@]}" \
    --mca plm_rsh_agent "$0 remote-shell" --mca plm_rsh_no_tree_spawn 1 "${@:2}"
fi

export COMM_SIZE=4 COMM_RENDEZVOUS=$near:7000 COMM_KEY="a key that is long enough for this test"
ranks=()
for rank in 3 2 1 0; do
  on_host=(env)
  ((rank < 2)) || on_host=(ip netns exec far)
  COMM_RANK=$rank "${on_host[@]}" "${@:2}" &
  ranks+=($!)
done
for pid in "${ranks[@]}"; do wait "$pid"; done
