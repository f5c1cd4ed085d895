import type { CoreV1Event } from '@kubernetes/client-node'
import { CODE_ANNOTATION, DENIAL_REASON } from '../../agent/daemon/denial-events.ts'
import { quotable } from '../../base/core/failure.ts'
import type { Named } from '../../base/core/workload.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { listPaged } from '../../base/kube/list-pages.ts'
import { corePath } from './core-path.ts'

export interface Denial {
  readonly pod: Named
  readonly accountName: string | undefined
  readonly node: string | undefined
  /** In RFC 3339. */
  readonly time: string
  readonly reason: string
  readonly code: string | undefined
}

/** The denials that the API server still holds, by default for an hour. The latest comes first. */
export async function listDenials(api: KubeApi, namespace: string | undefined): Promise<Denial[]> {
  const denials: Denial[] = []
  const selectors = { fieldSelector: `reason=${DENIAL_REASON},source=podmint` }
  for await (const event of listPaged<CoreV1Event>(api, corePath('events', namespace), selectors)) {
    // Whoever may create Events in a namespace can write any of this, but only about that namespace.
    denials.push({
      pod: { namespace: event.metadata.namespace ?? '', name: quotable(event.involvedObject.name ?? '') },
      accountName: quotable(event.related?.name ?? '') || undefined,
      node: event.source?.host && quotable(event.source.host),
      time: String(event.metadata.creationTimestamp),
      code: event.metadata.annotations?.[CODE_ANNOTATION],
      // Shortened apart, so that a long cause does not crowd out the fix.
      reason: (event.message ?? '')
        .split(' Fix: ', 2)
        .map((part) => quotable(part))
        .join(' Fix: '),
    })
  }
  return denials.sort((one, other) => other.time.localeCompare(one.time))
}
