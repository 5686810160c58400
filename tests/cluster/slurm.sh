#!/usr/bin/env bash
# slurm.sh COMMAND [ARG...]
# Runs COMMAND beside a real Slurm with the two nodes near and far. It all lives in namespaces of its own, with its files
# in memory, so nothing is left however it ends. The status 77 means that it cannot run here.
set -euo pipefail
PATH+=:/usr/sbin:/sbin

skip() {
  echo "skipped: the jobs under Slurm, because $*"
  exit 77
}

if [[ $1 != --inside ]]; then
  ((EUID == 0)) || skip "slurmd must run as root"
  for program in slurmctld slurmd srun sinfo; do
    command -v $program >/dev/null || skip "$program is not installed"
  done
  namespaces=(unshare --net --mount --uts --ipc --pid --fork --mount-proc --kill-child)
  "${namespaces[@]}" true || skip "this root cannot make namespaces"
  exec "${namespaces[@]}" "$0" --inside "$@"
fi
shift

source "$(dirname "$0")/make_hosts.sh"
hostname near
work=/run/libcomm-slurm
mkdir $work $work/{state,near,far}
printf '%s\n' "127.0.0.1 localhost" "$near near" "$far far" >$work/hosts
mount --bind $work/hosts /etc/hosts

# The caller may itself be a job of a real cluster.
unset "${!SLURM_@}" "${!SRUN_@}" "${!PMI_@}" "${!PMIX_@}"
export SLURM_CONF=$work/slurm.conf
cat >$SLURM_CONF <<END
ClusterName=libcomm
SlurmctldHost=near
SlurmUser=root
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
MessageTimeout=60
StateSaveLocation=$work/state
SlurmctldPidFile=$work/state/pid
SlurmdSpoolDir=$work/%n
SlurmdPidFile=$work/%n/pid
TmpFS=$work/%n
NodeName=near,far CPUs=64
PartitionName=all Nodes=ALL Default=YES OverSubscribe=FORCE State=UP
END
# Left to itself, slurmd looks at the host's cgroups, and with version 2 it wants systemd. These it never uses.
echo CgroupPlugin=cgroup/v1 >$work/cgroup.conf
[[ ! -d /sys/fs/cgroup ]] || mount -t tmpfs tmpfs /sys/fs/cgroup

slurmctld -D &>$work/slurmctld.log &
slurmd -D &>$work/near.log &
ip netns exec far unshare --uts sh -c 'hostname far && exec slurmd -D' &>$work/far.log &

show_logs() { tail -n 40 $work/*.log >&2; }

until [[ $(sinfo --noheader --states=idle --responding --format=%D 2>/dev/null) == 2 ]]; do
  if ((SECONDS > 90 || $(jobs -rp | wc -l) < 3)); then
    echo "Slurm has not started" >&2
    show_logs
    exit 1
  fi
  sleep 0.2
done

# This shell is process 1, so the kernel kills the daemons when it exits.
"$@" || { show_logs && exit 1; }
