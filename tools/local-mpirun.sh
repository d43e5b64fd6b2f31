#!/bin/sh
# Open MPI's mpirun for tests and benchmarks: on this machine alone, and where the system allows it
# in a network namespace, since the launcher listens on every interface.
set -eu
export HWLOC_COMPONENTS=-gl PATH="$PATH:/usr/sbin"
set -- --oversubscribe --bind-to none --mca plm isolated --mca pml ob1 --mca btl self,vader \
  --mca btl_vader_single_copy_mechanism none --mca oob_tcp_if_include lo \
  --mca mpi_yield_when_idle 1 "$@"
if unshare -rn ip link set lo up 2>/dev/null; then
  exec unshare -rn sh -c 'ip link set lo up && exec mpirun --allow-run-as-root "$@"' sh "$@"
fi
[ "$(id -u)" != 0 ] || set -- --allow-run-as-root "$@"
exec mpirun "$@"
