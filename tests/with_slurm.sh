#!/usr/bin/env bash
# Starts a one-node Slurm on loopback, runs the real Slurm tests against it, and stops it again.
# Needs root, and Debian's slurm-wlm and munge. It touches no system configuration.
set -euo pipefail
cd "$(dirname "$0")/.."
home="$(mktemp -d)"
daemons=()
trap 'scancel --me || true; kill "${daemons[@]}"; wait; rm -rf "$home"' EXIT
chmod 755 "$home"
mkdir "$home/state" "$home/spool"
export SLURM_CONF="$home/slurm.conf" VIDJAX_TEST_SLURM=1

cat > "$SLURM_CONF" <<CONF
ClusterName=vidjax
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket=$home/munge.socket,cred_expire=10
SlurmUser=root
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
MaxArraySize=2
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=low Nodes=localhost PriorityTier=1 Default=YES
PartitionName=high Nodes=localhost PriorityTier=2 PreemptMode=OFF
CONF

mungekey --create --keyfile "$home/munge.key"
munged --foreground --force --key-file "$home/munge.key" --socket "$home/munge.socket" \
  --pid-file "$home/munge.pid" --seed-file "$home/munge.seed" 2> "$home/munged.log" &
daemons+=($!)
sleep 1
slurmctld -D > "$home/slurmctld.log" 2>&1 &
daemons+=($!)
slurmd -D -N localhost > "$home/slurmd.log" 2>&1 &
daemons+=($!)
for _ in $(seq 30); do
  [ "$(sinfo --noheader --partition low --format %t)" = idle ] && break
  sleep 1
done

"${VENV:-.venv}/bin/pytest" tests/test_slurm.py -k real "$@" || { tail -n 30 "$home"/*.log; exit 1; }
