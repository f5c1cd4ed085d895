// Changes the ConfigMap of revocations. Each change patches its own keys, so that concurrent ones all hold.
import type { V1ConfigMap, V1SelfSubjectReview } from '@kubernetes/client-node'
import { Failure, messageOf, quotable } from '../../base/core/failure.ts'
import { type Named, fullName } from '../../base/core/workload.ts'
import { type KubeApi, kubePath } from '../../base/kube/api.ts'
import { refusalOf } from '../../base/kube/client.ts'
import { corePath } from '../common/core-path.ts'
import {
  EVERY_ACCOUNT,
  VERSION,
  VERSION_KEY,
  entriesOf,
  keyOf,
  targetOf,
} from '../../base/kube/revocations.ts'

export interface EntryChange {
  readonly api: KubeApi
  readonly name: Named
  /** As it was just read. */
  readonly configMap: V1ConfigMap
  readonly target: Named
  /** In RFC 3339. */
  readonly at: string
  readonly warn: (warning: string) => void
}

// With these two, the entries fit in a ConfigMap's 1 MiB, and leave room for those of whole namespaces.
const MAX_ENTRIES = 2000
const MAX_USER_CHARS = 128

/** The keys that revoke exactly this target: its own, and any that were mistyped by hand. */
const keysFor = ({ configMap, target }: EntryChange): string[] =>
  entriesOf(configMap).flatMap(([key]) => (keyOf(targetOf(key)) === keyOf(target) ? key : []))

async function userName(api: KubeApi): Promise<string> {
  const reply = await api.request<V1SelfSubjectReview>('/apis/authentication.k8s.io/v1/selfsubjectreviews', {
    method: 'POST',
    body: {},
  })
  return quotable((reply.ok && reply.body.status?.userInfo?.username) || 'unknown').slice(0, MAX_USER_CHARS)
}

async function patch({ api, name, configMap }: EntryChange, body: object): Promise<V1ConfigMap> {
  const version = configMap.data?.[VERSION_KEY]?.trim() ?? VERSION
  if (version !== VERSION) {
    const found = `the ConfigMap ${fullName(name)} has the version "${quotable(version)}"`
    throw new Failure('unavailable', `${found}, and this podmint writes ${VERSION}; use a newer one`)
  }
  const path = kubePath`/api/v1/namespaces/${name.namespace}/configmaps/${name.name}`
  return api.expect(path, { method: 'PATCH', contentType: 'application/merge-patch+json', body })
}

/** In podmint's namespace, where the revoked party cannot delete it. */
async function recordEvent(
  { api, name, at, warn }: EntryChange,
  reason: string,
  message: string,
  { metadata }: V1ConfigMap,
): Promise<void> {
  const body = {
    metadata: { generateName: 'podmint-' },
    involvedObject: { apiVersion: 'v1', kind: 'ConfigMap', ...name, uid: metadata?.uid },
    type: 'Normal',
    reason,
    message,
    source: { component: 'podmint' },
    firstTimestamp: at,
    lastTimestamp: at,
    count: 1,
  }
  await api
    .expect(corePath('events', name.namespace), { method: 'POST', body })
    .catch((error: unknown) => warn(`no Event records this change: ${messageOf(error)}`))
}

/** Gives the ConfigMap as it then is. An entry that exists keeps its record of who and when. */
export async function addEntry(change: EntryChange): Promise<V1ConfigMap> {
  const { api, name, configMap, target, at } = change
  if (keysFor(change).length > 0) return configMap
  if (target.name !== EVERY_ACCOUNT && entriesOf(configMap).length >= MAX_ENTRIES) {
    const fix = `undo some, or revoke '${target.namespace}/*'`
    throw new Failure('unavailable', `there are ${MAX_ENTRIES} revocations, which is the limit; ${fix}`)
  }
  const by = await userName(api)
  // It has no labels, by which Helm or a GitOps tool would take it for their own.
  // A 409 means that another command has just made it.
  const created = configMap.metadata
    ? undefined
    : await api.request(corePath('configmaps', name.namespace), { method: 'POST', body: { metadata: name } })
  if (created?.ok === false && created.status !== 409)
    throw refusalOf(`create the ConfigMap ${fullName(name)}`, created)
  const changed = await patch(change, {
    data: { [VERSION_KEY]: VERSION, [keyOf(target)]: JSON.stringify({ by, at }) },
  })
  await recordEvent(change, 'Revoked', `${by} revoked ${fullName(target)}`, changed)
  return changed
}

/** Gives the ConfigMap as it then is. */
export async function removeEntry(change: EntryChange): Promise<V1ConfigMap> {
  const keys = keysFor(change)
  if (keys.length === 0) return change.configMap
  const by = await userName(change.api)
  const removed = Object.fromEntries(keys.map((key) => [key, null]))
  const changed = await patch(change, { data: removed, binaryData: removed })
  await recordEvent(
    change,
    'RevocationLifted',
    `${by} lifted the revocation of ${fullName(change.target)}`,
    changed,
  )
  return changed
}
