import type { V1Namespace } from '@kubernetes/client-node'
import { recordFor } from '../../agent/daemon/uploaded-keys.ts'
import { parseProvider } from '../../base/google/provider.ts'
import type { KubeReply } from '../../base/kube/api.ts'

/** Whether `setup gcp` was given --shared for this provider. Undefined if no readable record says. */
export function recordedSharing(kubeSystem: KubeReply<V1Namespace>, provider: string): boolean | undefined {
  const record = kubeSystem.ok ? recordFor(kubeSystem.body, parseProvider(provider).audience) : undefined
  return typeof record?.shared === 'boolean' ? record.shared : undefined
}
