// A provider of a workload identity pool, as Google's API, Config Connector and Terraform all describe it.
import { parseJsonObject } from '../../../base/io/streams.ts'
import { isSafeKeySource } from '../model/key-source.ts'
import type { Citation, Declarations, DeclaredPool, DeclaredProvider, KeySource } from '../model/model.ts'
import { NOT_SHOWN, field, listIn, textIn } from './google-objects.ts'
import { keySet } from './policy-schema.ts'

/** A pool, or with `provider` one of its providers. A part that its source does not show is undefined. */
export interface PoolObject extends Pick<DeclaredPool, 'planned' | 'from'> {
  readonly project: string | undefined
  readonly pool: string | undefined
  readonly provider?: { readonly id: string | undefined; readonly values: unknown } | undefined
  readonly disabled: boolean
}

function keysOf(oidc: unknown): KeySource | undefined {
  const [issuer, json] = [textIn(oidc, 'issuerUri'), textIn(oidc, 'jwksJson')]
  if (issuer === undefined) return undefined
  if (json !== undefined) return { from: 'key-set', issuer, read: () => keySet.parse(parseJsonObject(json)) }
  return isSafeKeySource(issuer) ? { from: 'discovery', issuer } : undefined
}

/** Undefined if the source does not show all that decides whom it admits. */
function providerOf(id: string | undefined, values: unknown, from: Citation): DeclaredProvider | undefined {
  const [mapping, condition] = [field(values, 'attributeMapping'), field(values, 'attributeCondition')]
  const keys = keysOf(field(values, 'oidc'))
  const rules = [condition ?? '', ...Object.values(mapping ?? {})]
  const isShown =
    typeof mapping === 'object' && rules.every((one) => typeof one === 'string' && one !== NOT_SHOWN)
  if (!id || !keys || !isShown) return undefined
  return {
    id,
    keys,
    attributeMapping: mapping as Record<string, string>,
    attributeCondition: textIn(condition),
    allowedAudiences: listIn(field(values, 'oidc', 'allowedAudiences')).map(String),
    from,
  }
}

export function readPoolObject(into: Declarations, object: PoolObject): void {
  const { project, pool: id, provider: given, disabled, planned, from } = object
  // AWS, SAML and X.509 providers take no tokens of a cluster.
  if (given && listIn(field(given.values, 'oidc')).length === 0) return
  const provider = given && providerOf(given.id, given.values, from)
  if (id === undefined || project === undefined || (given && !provider)) into.unreadPools.push(from)
  else if (provider) into.pools.push({ id, project, planned, providers: [{ ...provider, disabled }], from })
  else into.pools.push({ id, project, planned, disabled, providers: [], from })
}
