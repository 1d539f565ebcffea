// How many threads the host can keep busy.
import { builtin, hasNodeApi } from './host.js';

/**
 * The cores' worth of time that Linux's control groups allow, as src/os/cgroups.h finds it; Node 20
 * ignores them. `root` holds `proc` and `sys`.
 */
export async function quotaInCores(root = ''): Promise<number> {
  const { readFile } = await builtin('node:fs/promises');
  const read = (path: string): Promise<string> => readFile(root + path, 'utf8').catch(() => '');
  let cores = Infinity;
  const groups = await read('/proc/self/cgroup');
  for (const [, controllers, group] of groups.matchAll(/^\d+:(|[^:]*\bcpu\b[^:]*):(.*)/gm)) {
    let folder = `/sys/fs/cgroup${controllers && '/cpu'}`;
    for (const step of group.split('/')) {
      folder += `${step}/`;
      const limit =
        (await read(`${folder}cpu.max`)) ||
        `${await read(`${folder}cpu.cfs_quota_us`)} ${await read(`${folder}cpu.cfs_period_us`)}`;
      const [quota, period] = limit.split(' ').map(Number);
      if (quota > 0) cores = Math.min(cores, Math.floor(quota / period) || 1);
    }
  }
  return cores;
}

export async function countCores(): Promise<number> {
  if (!hasNodeApi) return navigator.hardwareConcurrency;
  const cores = (await builtin('node:os')).availableParallelism();
  // Deno has counted the quota, and would ask for a permission to read it.
  return 'Deno' in globalThis ? cores : Math.min(cores, await quotaInCores());
}
