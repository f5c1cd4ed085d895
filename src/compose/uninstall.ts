import { systemClock } from '../core/clock.ts'
import type { Named } from '../core/workload.ts'
import { KubeClient } from '../kube/client.ts'
import { userConfig } from '../kube/config.ts'
import { cleanEveryNode } from '../kube/daemon-set-removal.ts'

export async function uninstallEverywhere(
  kubeconfig: string | undefined,
  daemonSet: Named,
  limitMs: number,
): Promise<number> {
  const api = new KubeClient(userConfig(kubeconfig), systemClock)
  try {
    return await cleanEveryNode(api, daemonSet, systemClock, limitMs)
  } finally {
    api.close()
  }
}
