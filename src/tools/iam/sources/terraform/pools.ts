// Workload identity pools and their providers.
import { parseJsonObject } from '../../../../base/io/streams.ts'
import { isSafeKeySource } from '../../model/key-source.ts'
import type { Declarations, DeclaredProvider, KeySource } from '../../model/model.ts'
import { keySet } from '../policy-schema.ts'
import { type Instance, dig, isMarked } from './instances.ts'
import { type Names, isPool } from './names.ts'

function keysOf(oidc: unknown): KeySource | undefined {
  const [issuer, json] = [dig(oidc, 'issuer_uri'), dig(oidc, 'jwks_json')]
  if (typeof issuer !== 'string') return undefined
  if (typeof json === 'string' && json !== '')
    return { from: 'key-set', issuer, read: () => keySet.parse(parseJsonObject(json)) }
  return isSafeKeySource(issuer) ? { from: 'discovery', issuer } : undefined
}

/** Undefined if the plan does not show all that decides whom it admits. */
function providerOf(instance: Instance, names: Names): DeclaredProvider | undefined {
  const { values, unknown, from } = instance
  const id = names.text(instance, 'workload_identity_pool_provider_id')
  const mapping = names.shown(instance, 'attribute_mapping')
  const attributeCondition = names.text(instance, 'attribute_condition')
  const keys = keysOf(dig(values.oidc, 0))
  const audiences = dig(values.oidc, 0, 'allowed_audiences')
  if (
    !id ||
    !keys ||
    !mapping ||
    names.sawSensitive ||
    ['attribute_mapping', 'attribute_condition'].some((key) => isMarked(unknown, key))
  )
    return undefined
  const allowedAudiences = Array.isArray(audiences) ? audiences.map(String) : undefined
  const attributeMapping = mapping as Record<string, string>
  return { id, keys, attributeMapping, attributeCondition, allowedAudiences, from }
}

export function readPool(into: Declarations, instance: Instance, names: Names): void {
  const { values, planned, isDestroyed, from } = instance
  // AWS, SAML and X.509 providers take no tokens of a cluster.
  if ((planned === 'deleted' && !isDestroyed) || (!isPool(instance) && dig(values.oidc, 0) === undefined))
    return
  const id = names.text(instance, 'workload_identity_pool_id')?.replace(/.*\//, '')
  const provider = isPool(instance) ? undefined : providerOf(instance, names)
  const project = names.projectOf(instance)
  if (id === undefined || project === undefined || names.sawSensitive || !(isPool(instance) || provider))
    return void into.unreadPools.push(from)
  const disabled = isDestroyed || values.disabled === true
  into.pools.push({
    id,
    project,
    disabled: provider ? undefined : disabled,
    planned: planned !== undefined,
    providers: provider ? [{ ...provider, disabled }] : [],
    from,
  })
}
