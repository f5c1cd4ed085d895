// Follows a workload's way to a resource: the exchange, impersonation if it is linked, and the access itself.
import { Failure } from '../../../base/core/failure.ts'
import { type Named, fullName } from '../../../base/core/workload.ts'
import type { Policy, Question } from '../engine/policy.ts'
import type { Subject } from '../engine/subject.ts'
import { type Binding, type ShownBinding, showBinding } from '../model/bindings.ts'
import { membersOf } from '../model/members.ts'
import { checkPermission } from '../model/permission.ts'
import { accountName, isUnresolvedName, parseResourceName } from '../model/resource-names.ts'
import { misfitText } from '../model/resource-types.ts'
import { type Truth, all, isDoubt, outcomeOf } from '../model/truth.ts'
import type { PoolProvider } from '../model/world.ts'
import { type CanIAnswer, NO_REMARKS, answerFrom } from './answer.ts'
import type { Chosen } from './choose-provider.ts'
import { exchange } from './exchange.ts'

/** A ServiceAccount, with what its annotations say. */
export interface WorkloadIdentity {
  readonly account: Named
  readonly uid?: string | undefined
  /** The Google service account that it is linked to. */
  readonly googleAccount?: string | undefined
  readonly quotaProject?: string | undefined
}

export interface Query extends WorkloadIdentity {
  readonly permission: string
  readonly resource: string
  /** Milliseconds since 1970. Now by default. */
  readonly time?: number | undefined
}

export interface AccessList {
  /** Whether it may impersonate its Google account. Present if it is linked, or if the exchange is refused. */
  readonly link?: CanIAnswer
  /** One with a `doubt` may or may not apply. */
  readonly bindings: readonly (ShownBinding & { readonly doubt?: string })[]
}

/** Who a workload's pods act as. */
export interface Acting {
  /** Whether they get a token. */
  readonly token: CanIAnswer
  /** Undefined if the exchange is refused. */
  readonly subject?: Subject
  /** The ServiceAccount's own principal, which is the same unless it is linked. */
  readonly federated?: Subject
  /** Whether a plan may link it to an account that the plan does not show. */
  readonly isLinkHidden?: boolean
}

export const GET_TOKEN = 'iam.serviceAccounts.getAccessToken'

export const withNotes = (answer: CanIAnswer, ...notes: string[]): CanIAnswer => ({
  ...answer,
  notes: [...answer.notes, ...notes],
})
export const inDoubt = (answer: CanIAnswer, why: string): CanIAnswer =>
  withNotes({ ...answer, outcome: 'unknown', allowed: false }, why)

/** What the workloads of one cluster may do. */
export class Access {
  readonly policy: Policy
  readonly provider: PoolProvider
  readonly warnings: readonly string[]
  readonly doubt: Chosen['doubt']

  constructor(policy: Policy, chosen: Chosen, warnings: readonly string[]) {
    this.policy = policy
    this.provider = chosen.provider
    this.doubt = chosen.doubt
    this.warnings = warnings
  }

  /** Fails as `invalid` if the permission has nothing to do with the resource. */
  question(permission: string, resource: string, time = Date.now()): Question {
    checkPermission(permission)
    const name = parseResourceName(resource)
    const question = this.policy.question(permission, name, time)
    if (question === undefined) throw new Failure('invalid', misfitText(permission, name))
    return question
  }

  canI(query: Query): CanIAnswer {
    const question = this.question(query.permission, query.resource, query.time)
    const answer = this.#follow(query, question)
    return this.doubt === undefined ? answer : inDoubt({ ...answer, fix: undefined }, this.doubt)
  }

  /** The first steps alone: whether the pods get a token, which for a linked ServiceAccount is its Google account's. */
  acting({ account, uid, googleAccount: email, quotaProject }: WorkloadIdentity, time?: number): Acting {
    const { policy, provider } = this
    const { principal, admitted, refusal } = exchange(provider, account, uid)
    const plain = (truth: Truth, note: string): CanIAnswer => ({
      outcome: outcomeOf(truth),
      allowed: truth === true,
      principal: fullName(account),
      ...(email
        ? { permission: GET_TOKEN, resource: accountName(email) }
        : { permission: 'a token', resource: provider.name }),
      ...NO_REMARKS,
      notes: truth === true ? [] : [isDoubt(truth) ? truth : note],
    })
    const exchanged = plain(admitted, `${provider.name} refuses the exchange: ${refusal?.message}`)
    if (principal === undefined) return { token: exchanged }
    const federated = policy.subject(principal)
    if (email === undefined) return { token: exchanged, subject: federated, federated }

    const needs = (permission: string, resource: string, what: string): CanIAnswer => {
      const answer = this.#ask(federated, this.question(permission, resource, time), account)
      const note = `${fullName(account)} ${answer.outcome === 'no' ? 'may not' : 'must first'} ${what}`
      return answer.allowed ? answer : withNotes(answer, note)
    }
    const unusable = policy.facts.hierarchy.find(accountName(email))?.unusable
    // Only policy files list all that exists.
    const mayExist = !unusable && !policy.facts.handWritten && `${email} is not in the sources`
    const exists = plain(
      policy.accounts.has(email) || mayExist,
      `${email} ${unusable ?? 'is not in the sources, so it does not exist'}`,
    )
    const link = needs(GET_TOKEN, accountName(email), `impersonate ${email}`)
    const steps = exists.outcome === 'no' ? [exists] : [link, exists, exchanged]
    if (quotaProject)
      steps.push(needs('serviceusage.services.use', `projects/${quotaProject}`, 'use its quota project'))
    const token =
      steps.find(({ outcome }) => outcome === 'no') ?? steps.find(({ allowed }) => !allowed) ?? link
    return { token, subject: policy.subject({ kind: 'google', email }), federated }
  }

  /** The bindings that the pods can use: none if they get no token, and all in doubt if that is. */
  held({ token, subject }: Acting): { binding: Binding; truth: Truth }[] {
    if (subject === undefined || token.outcome === 'no') return []
    return [...new Set(this.policy.bindingsUnder(subject.keys))].flatMap((binding) => {
      const { member, resource, withdrawn, doubt = this.doubt } = binding
      const truth = all(
        withdrawn === undefined && subject.isSelectedBy(member),
        doubt ?? (!isUnresolvedName(resource) || 'the sources do not show its resource'),
        token.allowed || 'it is not known to get a token',
      )
      return truth === false ? [] : { binding, truth }
    })
  }

  list(workload: WorkloadIdentity): AccessList {
    const acting = this.acting(workload)
    return {
      ...((workload.googleAccount !== undefined || !acting.token.allowed) && { link: acting.token }),
      bindings: this.held(acting).map(({ binding, truth }) => {
        const doubt = isDoubt(truth) ? truth : this.#denialOf(acting.subject as Subject, binding)
        return { ...showBinding(binding), ...(doubt && { doubt }) }
      }),
    }
  }

  #denialOf(subject: Subject, { role, resource }: Binding): string | undefined {
    for (const permission of this.policy.facts.roles.get(role)?.permissions ?? []) {
      const question = this.policy.question(permission, resource, Date.now())
      const [first] = question?.resource.name === resource ? this.policy.denialsFor(subject, question) : []
      if (first) return `${first.denial.from.where} may deny ${permission}: ${first.denial.why}`
    }
    return undefined
  }

  #follow({ account, googleAccount: email, ...rest }: Query, question: Question): CanIAnswer {
    const { token, subject, federated } = this.acting({ account, googleAccount: email, ...rest }, rest.time)
    const asked = { permission: question.permission, resource: question.resource.name }
    if (subject === undefined || federated === undefined) return { ...token, ...asked }
    if (token.outcome === 'no') return token

    const access = this.#ask(subject, question, account)
    const notes = []
    if (
      question.inside === undefined &&
      asked.resource !== this.policy.facts.hierarchy.locate(parseResourceName(rest.resource)).name
    )
      notes.push(`${asked.permission} is judged on ${asked.resource}`)
    if (email === undefined && access.misses.some(({ member }) => /^serviceAccount:.*@/.test(member)))
      notes.push(
        'if the ServiceAccount is linked to a Google one, give its manifest with -f, or --google-account',
      )
    const unused = email && !access.allowed ? this.policy.decide(federated, question).grants[0] : undefined
    if (unused?.truth === true)
      notes.push(
        `${unused.binding.from.where} grants it to ${fullName(account)} itself, but its pods act as ${email}`,
      )
    // Without access it does not matter whether there is a token.
    if (!token.allowed && access.outcome !== 'no') return email ? token : { ...token, ...asked }
    if (token.binding === undefined || !token.allowed) return withNotes(access, ...notes)
    notes.push(`${fullName(account)} may impersonate ${email} by ${token.binding.where}`)
    return access.allowed
      ? withNotes({ ...access, alsoReaches: token.alsoReaches }, ...notes, ...token.notes)
      : withNotes(access, ...notes)
  }

  #ask(subject: Subject, question: Question, account: Named): CanIAnswer {
    const verdict = this.policy.decide(subject, question)
    const answer = answerFrom(this.policy, subject, question, verdict)
    const { member, sensitive, condition } = verdict.grants[0]?.binding ?? {}
    // A condition may tie the binding to this cluster.
    if (
      !answer.allowed ||
      member?.pool === undefined ||
      sensitive ||
      condition?.expression.includes('providerId')
    )
      return answer

    // Clusters of one pool share identities, which is easy to overlook.
    const alsoReaches = [...this.policy.facts.pools.providers.values()]
      .filter((other) => other !== this.provider && other.pool.id === member.pool)
      .filter((other) => membersOf(exchange(other, account).principal).includes(member.text))
      .map(({ name }) => name.replace(/^identitynamespace:[^:]+:/, ''))
    if (alsoReaches.length === 0 && member.kind !== 'name' && member.kind !== 'namespace') return answer
    const who = member.kind === 'namespace' ? `the namespace ${account.namespace}` : fullName(account)
    const where =
      alsoReaches.length > 0
        ? `other clusters of the pool: ${alsoReaches.join(', ')}`
        : `any other cluster that joins the pool ${member.pool}`
    return withNotes({ ...answer, alsoReaches }, `this grant also reaches ${who} in ${where}`)
  }
}
