#pragma once

namespace sievegrad::detail {

/// The `GOMP_parallel` of a host program's OpenMP runtime. With a count of 0 it calls `work(data)`
/// on each thread of the caller's usual team, and returns when all have.
using HostTeam = void (*)(void (*work)(void*), void* data, unsigned count, unsigned flags);

/// Makes the CPU kernels that this thread calls run on the host's team; null goes back to our own
/// pool. A team spins for milliseconds after each of the host's operations, on the very cores that
/// our workers would need.
void use_host_team(HostTeam team);

}  // namespace sievegrad::detail
