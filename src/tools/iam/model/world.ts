import { createHash } from 'node:crypto'
import { type Site, clusterUrl, fixedPool } from '../../../base/google/provider.ts'
import { isGoogleAccount } from '../../../base/kube/annotations.ts'
import type { KeySource } from './model.ts'
import { type Claims, ClaimsRefused, type Pool, type Principal, originOf } from './principal.ts'
import type { Outcome } from './truth.ts'

/** A provider of a workload identity pool. */
export interface PoolProvider {
  /** What an exchange names as its `audience`. */
  readonly name: string
  readonly pool: Pool
  readonly keys: KeySource
  /** A subject token must be for one of these. */
  readonly audiences: readonly string[]
  /** Its attribute condition and all its mappings. */
  readonly rules: readonly string[]
  /** The expressions that decide whom it admits: its attribute condition, and the mappings that this reads. */
  readonly admissionRules: readonly string[]
  /** Throws ClaimsRefused if the provider does not admit these claims. */
  readonly principalOf: (claims: Claims) => Principal
}

export interface Decision {
  readonly outcome: Outcome
  readonly allowed: boolean
  /** Why it is not yes, in one line. */
  readonly reason: string
  /** Roles of unknown content that could make it a yes. */
  readonly unknownRoles: readonly string[]
  /** Set if Storage refuses the caller with 412, whatever is granted. */
  readonly refusal?: 'uniform-access' | undefined
}

/** What exists on the Google side, and who may do what there. An anonymous caller has no principal. */
export interface World {
  /** By name. */
  readonly providers: ReadonlyMap<string, PoolProvider>
  /** The email of the service account with this email or unique ID, if there is one. */
  accountOf(emailOrId: string): string | undefined
  hasPool(pool: Pool): boolean
  /** `bucketProject`, as `projects/ID`, is where a bucket lies if no source says so. */
  decide(
    principal: Principal | undefined,
    permission: string,
    resource: string,
    bucketProject?: string,
  ): Decision
  /** What `can-i` would print: the binding, or the near misses and the fix. */
  explain(...asked: Parameters<World['decide']>): string
}

export const ALLOWED: Decision = { outcome: 'yes', allowed: true, reason: '', unknownRoles: [] }

/** Twenty-one digits, as Google's are, and the same on every replica. */
export function uniqueIdOf(email: string): string {
  return `1${createHash('sha256').update(email).digest().readBigUInt64BE().toString().padStart(20, '0')}`
}

export function clusterProvider(pool: Pool, cluster: string, keys: KeySource): PoolProvider {
  return {
    name: `identitynamespace:${pool.id}:${cluster}`,
    pool,
    keys,
    audiences: [pool.id],
    rules: [],
    admissionRules: [],
    principalOf(claims) {
      const origin = originOf(claims)
      if (origin === undefined)
        throw new ClaimsRefused('form', 'The subject token is not a Kubernetes ServiceAccount token.')
      const { namespace, serviceAccount: name, serviceAccountUid: uid } = origin
      return { kind: 'cluster', pool, cluster, namespace, name, uid }
    },
  }
}

/** The cluster that the project and cluster flags describe, in its project's fixed pool. */
export function ownProvider(site: Site): PoolProvider {
  const pool = { projectNumber: site.projectNumber, id: fixedPool(site.projectId) }
  return clusterProvider(pool, clusterUrl(site), { from: 'own-cluster' })
}

const ANONYMOUS: Decision = {
  outcome: 'no',
  allowed: false,
  reason: 'the caller has no token',
  unknownRoles: [],
}

/** The world without a policy: every service account exists, and whoever has a token may do anything. */
export function openWorld(provider: PoolProvider): World {
  return {
    providers: new Map([[provider.name, provider]]),
    accountOf: (email) => (isGoogleAccount(email) ? email : undefined),
    hasPool: () => true,
    decide: (principal) => (principal === undefined ? ANONYMOUS : ALLOWED),
    explain: (principal) => (principal === undefined ? `no\n  ${ANONYMOUS.reason}\n` : 'yes\n'),
  }
}
