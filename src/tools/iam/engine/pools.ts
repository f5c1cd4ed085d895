import { Failure } from '../../../base/core/failure.ts'
import { type Site, poolPath } from '../../../base/google/provider.ts'
import { compileMapping } from './attribute-mapping.ts'
import type { Hierarchy } from '../model/hierarchy.ts'
import { type Citation, type Declarations, type DeclaredProvider, faultAt } from '../model/model.ts'
import type { Pool } from '../model/principal.ts'
import { type PoolProvider, clusterProvider, ownProvider } from '../model/world.ts'

export interface Pools {
  /** The enabled ones, by name. */
  readonly providers: ReadonlyMap<string, PoolProvider>
  /** The path of each enabled pool. */
  readonly enabled: ReadonlySet<string>
  /** Those that are left out, as the sources do not show enough of them. */
  readonly unread: readonly Citation[]
}

async function compileProvider(pool: Pool, declared: DeclaredProvider): Promise<PoolProvider> {
  if ('cluster' in declared) return clusterProvider(pool, declared.cluster, declared.keys)
  const { id, keys, allowedAudiences, attributeMapping, attributeCondition = '', from } = declared
  const name = `//${poolPath(pool.projectNumber, pool.id)}/providers/${id}`
  const read = Object.entries(attributeMapping).filter(([key]) => attributeCondition.includes(key))
  const { compileOverClaims } = await import('../model/cel/compile.ts')
  return {
    name,
    pool,
    keys,
    audiences: allowedAudiences?.length ? allowedAudiences : [name, `https:${name}`],
    rules: [attributeCondition, ...Object.values(attributeMapping)],
    admissionRules: [attributeCondition, ...read.map(([, text]) => text)],
    principalOf: compileMapping(pool, declared, from, compileOverClaims),
  }
}

/**
 * A policy file that lists pools lists all there are. Other sources never mention the pool of GKE and fleets,
 * which Google makes by itself, so beside their pools there is the cluster that the flags describe.
 */
export async function assemblePools(
  sources: readonly Declarations[],
  { site, hierarchy, withoutCluster }: { site: Site; hierarchy: Hierarchy; withoutCluster: boolean },
): Promise<Pools> {
  const providers = new Map<string, PoolProvider>()
  const pools = new Set<string>()
  const disabledPools = new Set<string>()
  const unread = sources.flatMap(({ unreadPools }) => unreadPools)
  const listed = new Set<string>()
  const listOnce = (name: string, from: Citation): void => {
    if (listed.has(name)) throw faultAt(from, `${name} is listed twice`)
    listed.add(name)
  }

  const declaredPools = sources
    .flatMap(({ format, pools: its }) =>
      its.map((pool) => ({ ...pool, handWritten: format === 'policy-file' })),
    )
    .sort((one, other) => Number(one.planned ?? false) - Number(other.planned ?? false))
  for (const {
    id,
    project = site.projectNumber,
    disabled,
    planned,
    providers: declared,
    handWritten,
    from,
  } of declaredPools) {
    const projectNumber = project === site.projectId ? site.projectNumber : hierarchy.numberOf(project)
    if (projectNumber === undefined) {
      unread.push(from)
      continue
    }
    const path = poolPath(projectNumber, id)
    if (handWritten) listOnce(path, from)
    pools.add(path)
    if (disabled) disabledPools.add(path)
    else if (planned && disabled === false) disabledPools.delete(path)
    for (const entry of declared) {
      if (withoutCluster && entry.keys.from === 'own-cluster')
        throw faultAt(entry.from.at('ownCluster'), 'ownCluster needs --kubeconfig outside a pod')
      const provider = await compileProvider({ id, projectNumber }, entry).catch((error: unknown) => {
        if (handWritten) throw error
        unread.push(entry.from)
      })
      if (provider === undefined) continue
      if (handWritten) listOnce(provider.name, entry.from)
      if (entry.disabled) providers.delete(provider.name)
      else providers.set(provider.name, provider)
    }
  }
  for (const [name, { pool }] of providers)
    if (disabledPools.has(poolPath(pool.projectNumber, pool.id))) providers.delete(name)
  for (const path of disabledPools) pools.delete(path)

  if (listed.size === 0 && !withoutCluster) {
    const own = ownProvider(site)
    providers.set(own.name, own)
    pools.add(poolPath(own.pool.projectNumber, own.pool.id))
  } else if (listed.size + providers.size === 0) {
    throw new Failure(
      'invalid',
      'the policy names no provider; give --kubeconfig, or list providers with an issuerUri under "pools"',
    )
  }
  return { providers, enabled: pools, unread }
}
