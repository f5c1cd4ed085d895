// Who acts as whom: one row for each ServiceAccount that has pods, or has been denied lately.
import type { V1Pod, V1ServiceAccount } from '@kubernetes/client-node'
import { Failure } from '../../base/core/failure.ts'
import { type Named, fullName } from '../../base/core/workload.ts'
import { type Provider, principalOf } from '../../base/google/provider.ts'
import type { Access } from '../iam/answers/access.ts'
import type { Outcome } from '../iam/model/truth.ts'
import { type Tenant, confine } from '../../server/identity/tenants.ts'
import { ANNOTATIONS, REVOKED, isGoogleAccount } from '../../base/kube/annotations.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { type Denial, listDenials } from '../common/list-denials.ts'
import { listPaged } from '../../base/kube/list-pages.ts'
import { corePath } from '../common/core-path.ts'
import { toServiceAccount } from '../../base/kube/objects.ts'
import { type Revocations, isRevoked, unlessRevoked } from '../../base/kube/revocations.ts'
import { isFederated } from '../doctor/federation.ts'

export interface Identity extends Named {
  /** The member by which an allow policy names it. */
  readonly principal: string
  /** The names of its pods. */
  readonly pods: string[]
  /** How many of them go around podmint, and so around tenants and revocation. */
  federatedPods: number
  googleAccount?: string | undefined
  /** `refused` is for its annotations or its tenant. `missing` has pods or denials, but has been deleted. */
  status: 'active' | 'revoked' | 'refused' | 'missing'
  problem?: string
  /** Set if nothing but its annotation revokes it, so that its owner can lift that. */
  annotationOnly?: true
  /** A daemon reports a pod once in five minutes at most. */
  denials: number
  lastDenial?: Denial
  /** With a policy, for one that is linked: whether it may act as its Google service account. */
  binding?: Outcome
}

export interface IdentityQuery {
  /** Undefined is all. */
  readonly namespace: string | undefined
  /** Undefined is all. With a node, only the accounts that have pods on it are listed. */
  readonly node: string | undefined
  readonly provider: Provider
  readonly tenants: readonly Tenant[] | undefined
  readonly revocations: Revocations | Failure
  /** The policies to ask about bindings, if any. */
  readonly access: Pick<Access, 'list'> | undefined
}

const hasEntry = (account: Named, { revocations }: IdentityQuery): boolean =>
  !(revocations instanceof Failure) && isRevoked(account, revocations)

function describe(identity: Identity, object: V1ServiceAccount, query: IdentityQuery): void {
  const { tenants, revocations, access } = query
  const account = unlessRevoked(confine(toServiceAccount(object), tenants), revocations)
  const annotations = object.metadata?.annotations ?? {}
  // Read apart from the link, so that a revoked or refused account still shows whom it names.
  const named = annotations[ANNOTATIONS.googleAccount] ?? ''
  identity.googleAccount = isGoogleAccount(named) ? named : undefined
  if (annotations[REVOKED] && !hasEntry(account, query)) identity.annotationOnly = true
  identity.status =
    annotations[REVOKED] || hasEntry(account, query)
      ? 'revoked'
      : account.link instanceof Failure
        ? 'refused'
        : 'active'
  if (account.link instanceof Failure) identity.problem = account.link.message
  else if (access !== undefined && account.link.googleAccount !== undefined) {
    const { googleAccount } = account.link
    identity.binding = access.list({ account, uid: account.uid, googleAccount }).link?.outcome ?? 'unknown'
  }
}

/** Holds one page of objects at a time, and of each pod only its name. */
export async function listIdentities(api: KubeApi, query: IdentityQuery): Promise<Identity[]> {
  const identities = new Map<string, Identity>()
  const identityOf = (account: Named): Identity => {
    const identity = identities.get(fullName(account)) ?? {
      ...account,
      principal: principalOf(query.provider, account),
      pods: [],
      federatedPods: 0,
      status: 'missing',
      denials: 0,
    }
    identities.set(fullName(account), identity)
    return identity
  }

  const { node } = query
  // A node may still hold the tokens of a pod that has finished on it.
  const fieldSelector = node ? `spec.nodeName=${node}` : 'status.phase!=Succeeded,status.phase!=Failed'
  for await (const pod of listPaged<V1Pod>(api, corePath('pods', query.namespace), { fieldSelector })) {
    const name = pod.spec?.serviceAccountName
    // A static pod has none.
    if (!name) continue
    const identity = identityOf({ namespace: pod.metadata?.namespace ?? '', name })
    identity.pods.push(pod.metadata?.name ?? '')
    if (isFederated(pod)) identity.federatedPods++
  }
  for (const denial of await listDenials(api, query.namespace)) {
    if (denial.accountName === undefined || (node && denial.node !== node)) continue
    const identity = identityOf({ namespace: denial.pod.namespace, name: denial.accountName })
    identity.denials++
    identity.lastDenial ??= denial
  }
  for await (const object of listPaged<V1ServiceAccount>(api, corePath('serviceaccounts', query.namespace))) {
    const { namespace = '', name = '', annotations } = object.metadata ?? {}
    // A revoked account is listed even with no pods, or nobody would remember to undo it.
    const revoked = annotations?.[REVOKED] || hasEntry({ namespace, name }, query)
    if (identities.has(fullName({ namespace, name })) || (revoked && !node))
      describe(identityOf({ namespace, name }), object, query)
  }
  return [...identities].sort(([one], [other]) => (one < other ? -1 : 1)).map(([, identity]) => identity)
}
