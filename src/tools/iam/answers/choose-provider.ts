// Which provider takes the tokens of the cluster that a question is about.
import { Failure } from '../../../base/core/failure.ts'
import type { Facts } from '../engine/policy.ts'
import { isFixedPool } from '../model/members.ts'
import type { PoolProvider } from '../model/world.ts'
import { exchange } from './exchange.ts'

/** What the flags say of the cluster. `named` and `own` are the names of providers. */
export interface ClusterHints {
  readonly named: string | undefined
  /** That of the project and cluster flags, or of their defaults. */
  readonly own: string
  readonly isProjectGiven: boolean
  readonly isClusterGiven: boolean
}

export interface Chosen {
  readonly provider: PoolProvider
  /** Why the cluster may have another provider, and so every answer may be another. */
  readonly doubt?: string | undefined
}

/** Many CI systems' providers would map a cluster's token too, so its rules or its members must speak of Kubernetes. */
const isForKubernetes = ({ pool, rules }: PoolProvider, { bindings }: Facts): boolean =>
  rules.some((text) => /kubernetes\.io|system:serviceaccount/.test(text)) ||
  bindings.some(({ member }) => member.pool === pool.id && member.kind === 'name')

function refuse(problem: string, { pools }: Facts): never {
  const choices = [...pools.providers.keys()].slice(0, 20).join(', ') || 'none'
  throw new Failure(
    'invalid',
    `${problem}; choose one with --provider or --cluster-name (there are: ${choices})`,
  )
}

/** The named provider. Otherwise that of the flags, unless the sources show that the cluster has a pool of its own. */
export function chooseProvider(
  facts: Facts,
  { named, own, isProjectGiven, isClusterGiven }: ClusterHints,
): Chosen {
  const { providers, unread } = facts.pools
  const chosen = providers.get(named ?? own)
  const pools = new Set(facts.bindings.flatMap(({ member }) => member.pool ?? []))
  if (chosen !== undefined && (named || pools.has(chosen.pool.id))) return { provider: chosen }

  const doubt = unread[0] && `the cluster's provider may be ${unread[0].where}, which podmint cannot read`
  // In a fixed pool the flags name the cluster, and another one's answer would mislead.
  const ordinary = [...providers.values()].filter(({ pool }) => !isFixedPool(pool.id))
  if (chosen === undefined) {
    const [only] = named === undefined && providers.size === 1 ? ordinary : []
    return { provider: only ?? refuse(`${named ?? own} is no enabled provider of the policy`, facts), doubt }
  }

  const pool = isProjectGiven ? undefined : [...pools].find(isFixedPool)
  const foreign =
    pool && `the bindings name the pool ${pool}, and no flag the cluster's project; give --project-id`
  if (isClusterGiven || [...facts.formats].every((format) => format === 'policy-file'))
    return { provider: chosen, doubt: foreign }

  const sample = { namespace: 'default', name: 'default' }
  const candidates = ordinary.filter((one) => exchange(one, sample).refusal?.by !== 'mapping')
  const [proven, other] = candidates.filter((one) => isForKubernetes(one, facts))
  if (other !== undefined) refuse('several providers could take the tokens of a cluster', facts)
  if (proven !== undefined) return { provider: proven, doubt }

  const unproven =
    candidates[0] && `the cluster's provider may be ${candidates[0].name}; give --provider or --cluster-name`
  const stray = facts.bindings.find(({ member }) => member.kind === 'name' && !isFixedPool(member.pool ?? ''))
  const undescribed =
    stray &&
    `${stray.from.where} names a pool whose provider is in no source; describe it under "pools" in a policy file, or give --cluster-name`
  return { provider: chosen, doubt: unproven ?? doubt ?? undescribed ?? foreign }
}
