// The first step of a workload's way: what STS makes of its ServiceAccount's token.
import type { Named } from '../../../base/core/workload.ts'
import { ClaimsRefused, NOT_GIVEN, type Principal } from '../model/principal.ts'
import type { Truth } from '../model/truth.ts'
import type { PoolProvider } from '../model/world.ts'

export interface Exchanged {
  readonly principal?: Principal
  readonly admitted: Truth
  readonly refusal?: ClaimsRefused
}

/** Whether the provider's rules read a claim that the question could only make up. */
function readsMadeUpClaim({ keys, admissionRules }: PoolProvider, uid: string): boolean {
  const claims = `pod|node${uid === NOT_GIVEN ? '|uid' : ''}${keys.from === 'own-cluster' ? '|iss' : ''}`
  return admissionRules.some((text) => new RegExp(`(?:\\.|\\[['"])(?:${claims})\\b`).test(text))
}

export function exchange(provider: PoolProvider, { namespace, name }: Named, uid = NOT_GIVEN): Exchanged {
  const { keys, audiences, principalOf } = provider
  const any = { name: NOT_GIVEN, uid: NOT_GIVEN }
  const doubt =
    readsMadeUpClaim(provider, uid) &&
    `${provider.name} admits tokens by their pod, node, UID or issuer, which this question does not give`
  try {
    const principal = principalOf({
      iss: keys.from === 'own-cluster' ? NOT_GIVEN : keys.issuer,
      sub: `system:serviceaccount:${namespace}:${name}`,
      aud: audiences.slice(0, 1),
      'kubernetes.io': { namespace, serviceaccount: { name, uid }, pod: any, node: any },
    })
    return { principal, admitted: doubt || true }
  } catch (refusal) {
    if (!(refusal instanceof ClaimsRefused)) throw refusal
    return { refusal, admitted: refusal.by !== 'mapping' && doubt }
  }
}
