import { systemClock } from '../core/clock.ts'
import type { KubeApi } from '../core/kube-api.ts'
import { KubeClient } from '../kube/client.ts'
import { userConfig } from '../kube/config.ts'

/** Lends the API server, reached as kubectl would reach it, to a command that runs once. */
export async function withUserApi<T>(
  kubeconfig: string | undefined,
  use: (api: KubeApi) => Promise<T>,
): Promise<T> {
  const client = new KubeClient(userConfig(kubeconfig), systemClock)
  try {
    await client.checkCredentials()
    return await use(client)
  } finally {
    client.close()
  }
}
