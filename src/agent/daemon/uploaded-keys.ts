// Google does not say which of a cluster's signing keys it holds, so `podmint setup gcp` leaves a record.
// The record is on the namespace kube-system: that exists before podmint is installed, and outlives it.
import type { V1Namespace } from '@kubernetes/client-node'
import { type Cancel, type Clock, MINUTE } from '../../base/core/clock.ts'
import { messageOf } from '../../base/core/failure.ts'
import type { Log, Metrics } from '../../base/core/telemetry.ts'
import { parseJsonObject } from '../../base/io/streams.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import type { IssuerKeys } from '../../base/core/tokens.ts'

export const UPLOADED_KEYS_ANNOTATION = 'podmint/uploaded-keys'

/** The annotation's value, as JSON. */
export interface UploadRecord {
  /** The provider's STS audience. */
  readonly provider: string
  /** `discovered` if Google fetches the keys from the issuer. */
  readonly keyIds: readonly string[] | 'discovered'
  /** Whether the provider has the mapping of --shared. Absent if that is not known. */
  readonly shared?: boolean | undefined
}

export interface KeyComparison {
  /** The IDs of the keys that the API server accepts, and so may sign with. */
  readonly published: readonly string[]
  /** Undefined if there is no record for this provider. */
  readonly uploaded: UploadRecord['keyIds'] | undefined
  readonly notUploaded: readonly string[]
}

export function recordFor({ metadata }: V1Namespace, provider: string): Record<string, unknown> | undefined {
  const record = parseJsonObject(metadata?.annotations?.[UPLOADED_KEYS_ANNOTATION] ?? '')
  return record?.provider === provider ? record : undefined
}

function recordedKeyIds(kubeSystem: V1Namespace, provider: string): KeyComparison['uploaded'] {
  const keyIds = recordFor(kubeSystem, provider)?.keyIds
  if (keyIds === 'discovered') return keyIds
  return Array.isArray(keyIds) ? keyIds.map(String) : undefined
}

export async function compareKeys(api: KubeApi, provider: string): Promise<KeyComparison> {
  const [{ keys }, namespace] = await Promise.all([
    api.expect<IssuerKeys['jwks']>('/openid/v1/jwks'),
    api.expect<V1Namespace>('/api/v1/namespaces/kube-system'),
  ])
  const published = keys.map(({ kid }) => String(kid))
  const uploaded = recordedKeyIds(namespace, provider)
  const notUploaded = Array.isArray(uploaded) ? published.filter((id) => !uploaded.includes(id)) : []
  return { published, uploaded, notUploaded }
}

export interface KeyWatchOptions {
  readonly api: KubeApi
  /** The provider's STS audience. */
  readonly provider: string
  readonly clock: Clock
  readonly log: Log
  readonly metrics: Metrics
}

// Every node asks, so 5,000 nodes make about 33 requests a second.
const EVERY_MS = 5 * MINUTE

/** Keeps two gauges current. While the API server does not answer, they hold their last values. */
export function watchUploadedKeys({ api, provider, clock, log, metrics }: KeyWatchOptions): Cancel {
  let last: KeyComparison | undefined
  metrics.gauge(
    'podmint_signing_keys_not_uploaded',
    'Keys that the cluster publishes and that Google was not given, by the record of `podmint setup gcp`.',
    () => last?.notUploaded.length ?? 0,
  )
  metrics.gauge(
    'podmint_signing_keys_recorded',
    '1 if `podmint setup gcp` left a record of the keys for this provider.',
    () => Number(last?.uploaded !== undefined),
  )

  let stopped = false
  let cancel: Cancel = () => {}
  const compare = async (): Promise<void> => {
    try {
      last = await compareKeys(api, provider)
      if (last.notUploaded.length > 0) {
        log.warn(
          { keyIds: last.notUploaded },
          'Google lacks a signing key of the cluster; podmint doctor prints the command that uploads it',
        )
      }
    } catch (error) {
      if (!stopped) log.warn({ reason: messageOf(error) }, "could not check the cluster's signing keys")
    }
    if (!stopped) cancel = clock.after(EVERY_MS, () => void compare())
  }
  void compare()
  return () => {
    stopped = true
    cancel()
  }
}
