import { systemClock } from '../core/clock.ts'
import { type Named, fullName } from '../core/workload.ts'
import { KubeClient } from '../kube/client.ts'
import { userConfig } from '../kube/config.ts'
import { cleanEveryNode } from '../kube/daemon-set-removal.ts'

/** Gives each DaemonSet's name, and the number of nodes that it cleaned. */
export async function uninstallEverywhere(
  kubeconfig: string | undefined,
  daemonSets: readonly Named[],
  limitMs: number,
): Promise<[string, number][]> {
  const api = new KubeClient(userConfig(kubeconfig), systemClock)
  try {
    return await Promise.all(
      daemonSets.map(async (name) => [fullName(name), await cleanEveryNode(api, name, systemClock, limitMs)]),
    )
  } finally {
    api.close()
  }
}
