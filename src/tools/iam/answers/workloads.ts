// The ServiceAccounts that there are and whom they are linked to, by the flags, the manifests and the plans.
import { Failure } from '../../../base/core/failure.ts'
import { type Named, type ServiceAccount, fullName } from '../../../base/core/workload.ts'
import type { Manifests } from '../../manifests/manifests.ts'
import { stableUid } from '../../manifests/stable-uid.ts'
import { accountEmailOf } from '../model/resource-names.ts'
import { type Access, type Acting, type WorkloadIdentity, inDoubt } from './access.ts'
import type { CanIAnswer } from './answer.ts'
import type { PlannedLinks } from './planned-links.ts'

export interface KnownIdentity extends WorkloadIdentity {
  /** Why it may be linked to an account other than `googleAccount`. */
  readonly linkDoubt?: string | undefined
  /** Whether a plan may link it to an account that it cannot impersonate, so that it gets no token. */
  readonly mayGetNoToken?: boolean
}

const NO_MANIFEST = 'give its manifest with -f'
// A grant on a whole project lets a ServiceAccount be linked to any of its accounts, which are too many to try.
const MAX_LINKS = 20

export class Workloads {
  readonly access: Access
  readonly #accounts = new Map<string, Named | ServiceAccount>()
  readonly #planned: PlannedLinks
  readonly #hasManifests: boolean

  constructor(access: Access, manifests: Manifests | undefined, planned: PlannedLinks) {
    this.access = access
    this.#hasManifests = manifests !== undefined
    this.#planned = planned
    const { pods = [], accounts = [], unfilled = [] } = manifests ?? {}
    const implied = pods.map(({ namespace, accountName: name }) => ({ namespace, name }))
    for (const account of [...implied, ...planned.accounts, ...accounts, ...unfilled])
      this.#accounts.set(fullName(account), account)
  }

  /** Those that the manifests or plans declare, or that pods name. */
  get all(): Named[] {
    return [...this.#accounts.values()].filter(
      (account) => !('link' in account && account.link instanceof Failure),
    )
  }

  /** A misspelt name is refused: it would be denied everything, and so pass any check for "must be denied". */
  get(asked: WorkloadIdentity): KnownIdentity {
    const { account } = asked
    if (this.#hasManifests && account.name !== 'default' && !this.#accounts.has(fullName(account))) {
      const known = [...this.#accounts.keys()].slice(0, 20).join(', ') || 'none'
      throw new Failure(
        'invalid',
        `the ServiceAccount ${fullName(account)} is not in the manifests, which name ${known}`,
      )
    }
    return this.describe(asked)
  }

  /** What is given outranks the manifests and the plans. */
  describe({ account, uid: givenUid, googleAccount }: WorkloadIdentity): KnownIdentity {
    const found = this.#accounts.get(fullName(account))
    const declared = found && 'link' in found ? found : undefined
    // A manifest seldom has a UID, and the one that podmint makes up is not the cluster's.
    const uid =
      givenUid ?? (declared?.uid === stableUid('ServiceAccount', account) ? undefined : declared?.uid)
    if (googleAccount !== undefined) return { account, uid, googleAccount }

    const { link, doubt } = this.#planned.linkOf(account, declared?.link)
    if (link instanceof Failure) throw new Failure('invalid', link.message)
    return {
      account,
      uid,
      googleAccount: link?.googleAccount,
      quotaProject: link?.quotaProject,
      linkDoubt: doubt ?? (link === undefined ? NO_MANIFEST : undefined),
      mayGetNoToken: doubt !== undefined,
    }
  }

  /** If its link is in doubt: the workload as linked to each other account that it may impersonate. */
  alternatives(workload: KnownIdentity): WorkloadIdentity[] {
    if (workload.linkDoubt === undefined) return []
    const { access } = this
    const { subject } = access.acting({ ...workload, googleAccount: undefined })
    const emails = [...access.policy.bindingsUnder(subject?.keys ?? [])].flatMap(
      ({ role, resource, member, withdrawn }) => {
        if (role !== 'roles/iam.workloadIdentityUser' || withdrawn || subject?.isSelectedBy(member) === false)
          return []
        const email = accountEmailOf(resource)
        return email === undefined || email === '*' ? [...access.policy.accounts] : email
      },
    )
    return [...new Set(emails)]
      .filter((email) => email !== workload.googleAccount)
      .map((googleAccount) => ({ ...workload, googleAccount }))
  }

  /** As `Access.acting`, but the token is in doubt if a plan may link the workload to an account that it cannot use. */
  acting(workload: KnownIdentity, time: number): Acting {
    const acting = this.access.acting(workload, time)
    if (!workload.mayGetNoToken) return acting
    const token = acting.token.allowed ? inDoubt(acting.token, String(workload.linkDoubt)) : acting.token
    return { ...acting, token, isLinkHidden: true }
  }

  canI(workload: KnownIdentity, permission: string, resource: string, time: number): CanIAnswer {
    const ask = (as: WorkloadIdentity): CanIAnswer => this.access.canI({ ...as, permission, resource, time })
    const answer = ask(workload)
    const others = this.alternatives(workload)
    const other = others.find((one, at) => at === MAX_LINKS || ask(one).outcome !== answer.outcome)
    if (other === undefined && !(workload.mayGetNoToken && answer.allowed)) return answer
    const email = this.access.policy.shown(other?.googleAccount ?? 'another account')
    return inDoubt(
      answer,
      `the answer may be another if ${fullName(workload.account)} is linked to ${email}; ${workload.linkDoubt}`,
    )
  }
}
