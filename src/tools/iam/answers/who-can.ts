// `who-can`: the members and workloads that hold a permission, and those that could by impersonating an account.
import { groupBy } from '../../../base/core/group-by.ts'
import { fullName } from '../../../base/core/workload.ts'
import { FEDERATED, IN_FIXED_POOL } from '../engine/denials.ts'
import type { Policy, Question } from '../engine/policy.ts'
import { type Subject, keysOf } from '../engine/subject.ts'
import { type Binding, type ShownBinding, showBinding } from '../model/bindings.ts'
import type { Member } from '../model/members.ts'
import { isUnresolvedPart } from '../model/model.ts'
import { accountName } from '../model/resource-names.ts'
import { type Truth, all, any, isDoubt, not } from '../model/truth.ts'
import { type Access, GET_TOKEN } from './access.ts'
import { conditionText } from './answer-text.ts'
import type { Workloads } from './workloads.ts'

/** What `who-can --json` prints a list of. */
export interface Holder {
  readonly kind: 'workload' | 'member'
  /** `NAMESPACE/NAME`, or a member. */
  readonly name: string
  /** The Google service accounts that it must impersonate first, in order. A link is not among them. */
  readonly through: readonly string[]
  /** It grants the permission or, with `through`, a token of the first account. */
  readonly binding: ShownBinding
  /** Why it may not hold. */
  readonly doubt?: string | undefined
}

/** A question whose yes leads to the permission: that for the permission itself, or for the token of an account. */
interface Way {
  readonly question: Question
  readonly through: readonly string[]
  readonly truth: Truth
}

/** Each of these gets an account's token, or a key or a signature that does, or lets one grant oneself that. */
const WAYS_INTO_AN_ACCOUNT = [
  GET_TOKEN,
  'iam.serviceAccounts.signJwt',
  'iam.serviceAccounts.signBlob',
  'iam.serviceAccounts.setIamPolicy',
  'iam.serviceAccountKeys.create',
]

/** Google's own agents, which nobody can impersonate. */
const GOOGLE_AGENT = /^service-(?:org-|folder-)?\d{8,}@|@(?:cloudservices\.|cloudbuild\.|system\.|gcp-sa-)/

/** The candidates that a binding which could grant the permission may select. `byKey` has them by `Subject.keys`. */
function selectable<T>(policy: Policy, question: Question, byKey: ReadonlyMap<string, readonly T[]>): Set<T> {
  const bindings = policy.bindingsOfAnyone(question).filter((one) => policy.applies(one, question) !== false)
  return new Set(
    [...new Set(bindings.flatMap(({ member }) => keysOf(member)))].flatMap((key) => byKey.get(key) ?? []),
  )
}

/**
 * The permission itself, and then each account that has it, or can impersonate one that has. Shortest first.
 * Any account may be in a group whose members are not known, so that alone does not count.
 */
export function waysTo({ policy }: Access, question: Question, onlySure = false): Way[] {
  const ways: Way[] = [{ question, through: [], truth: true }]
  const left = new Map(
    [...policy.accounts]
      .filter((email) => !GOOGLE_AGENT.test(email))
      .map((email) => [email, policy.subject({ kind: 'google', email })]),
  )
  const groups = groupBy(policy.facts.groups, ([, emails]) => emails)
  const byKey = groupBy(left.keys(), (email) => [
    ...(left.get(email)?.keys.filter((key) => key !== '~kind group') ?? []),
    ...(groups.get(email)?.map(([group]) => `group:${group}`) ?? []),
  ])
  for (const way of ways) {
    for (const email of selectable(policy, way.question, byKey)) {
      const subject = left.get(email)
      const verdict = subject && policy.decide(subject, way.question)
      if (!verdict?.grants.length || verdict.truth === false || (onlySure && verdict.truth !== true)) continue
      left.delete(email)
      for (const permission of WAYS_INTO_AN_ACCOUNT)
        ways.push({
          question: policy.question(permission, accountName(email), question.request.time) as Question,
          through: [policy.shown(email), ...way.through],
          truth: all(way.truth, verdict.truth),
        })
    }
  }
  return ways
}

/** A member that is no Google service account may stand for many, and a denial may take in only some. */
function asSubject(policy: Policy, member: Member): Pick<Subject, 'isSelectedBy'> {
  if (member.kind === 'google')
    return policy.subject({ kind: 'google', email: member.text.replace('serviceAccount:', '') })
  const isOne = ({ kind, text }: Member): boolean => kind === 'google' || text.startsWith('user:')
  return {
    isSelectedBy(other) {
      if (other.text === member.text || other.text === 'allUsers') return true
      if (other === FEDERATED || other === IN_FIXED_POOL) return member.pool !== undefined
      if (member.namespace && other.namespace && other.pool === member.pool) {
        if (other.namespace !== member.namespace) return false
        if (member.name || !other.name) return (other.name ?? member.name) === member.name
      }
      const isApart =
        member.pool === undefined
          ? other.pool !== undefined || (isOne(member) && isOne(other))
          : other.pool !== member.pool && !other.text.startsWith('(')
      return !isApart && 'a deny rule may take in some of those that it stands for'
    },
  }
}

/** The workloads of the manifests and plans, and those that a member names, as each account that they may act as. */
function actorsOf(workloads: Workloads, time: number): { name: string; subject: Subject; truth: Truth }[] {
  const { access } = workloads
  const named = access.policy.facts.bindings.flatMap(({ member: { pool, namespace, name }, sensitive }) =>
    pool === access.provider.pool.id && namespace && name && !sensitive ? { namespace, name } : [],
  )
  const accounts = new Map([...named, ...workloads.all].map((account) => [fullName(account), account]))
  return [...accounts].flatMap(([name, account]) => {
    const own = workloads.describe({ account })
    const others = workloads.alternatives(own)
    const isKnown = access.doubt ?? (others.length === 0 || `its link is not known; ${own.linkDoubt}`)
    return [own, ...others].flatMap((one) => {
      const { subject, token } = workloads.acting(one, time)
      const truth = all(isKnown, token.allowed || 'it may get no token')
      return subject === undefined || token.outcome === 'no' ? [] : { name, subject, truth }
    })
  })
}

export function whoCan(workloads: Workloads, question: Question): Holder[] {
  const { policy } = workloads.access
  const actors = groupBy(actorsOf(workloads, question.request.time), ({ subject }) => subject.keys)
  const holders = new Map<string, Holder>()
  for (const { question: asked, through, truth: leadsThere } of waysTo(workloads.access, question)) {
    const add = (kind: Holder['kind'], name: string, binding: Binding, ...truths: Truth[]): void => {
      const truth = all(...truths, leadsThere)
      // The first that is sure, or else the first.
      if (truth === false || (holders.has(name) && !(truth === true && holders.get(name)?.doubt))) return
      holders.set(name, {
        kind,
        name,
        through,
        binding: showBinding(binding),
        doubt: isDoubt(truth) ? truth : undefined,
      })
    }
    for (const binding of policy.bindingsOfAnyone(asked)) {
      const applies = policy.applies(binding, asked)
      if (applies === false || binding.member.text.startsWith('deleted:')) continue
      const denials = policy.denialsFor(asSubject(policy, binding.member), asked).map(({ truth }) => truth)
      const isShown = !isUnresolvedPart(binding.member.text) || 'the sources do not show its member'
      add('member', showBinding(binding).member, binding, applies, isShown, not(any(denials)))
    }
    for (const actor of selectable(policy, asked, actors)) {
      const { truth, grants } = policy.decide(actor.subject, asked)
      if (grants[0]) add('workload', actor.name, grants[0].binding, truth, actor.truth)
    }
  }
  return [...holders.values()]
}

export function formatHolders(holders: readonly Holder[]): string {
  const sections = {
    workloads: holders.filter(({ kind, through }) => kind === 'workload' && through.length === 0),
    members: holders.filter(({ kind, through }) => kind === 'member' && through.length === 0),
    'by impersonating another account': holders.filter(({ through }) => through.length > 0),
  }
  const linesOf = ({ name, through, binding, doubt }: Holder): string[] => [
    `  ${[name, ...through].join(' -> ')}`,
    `    ${binding.role} on ${binding.resource} (${binding.where})`,
    ...(binding.condition ? [`    ${conditionText(binding.condition)}`] : []),
    ...(doubt ? [`    uncertain: ${doubt}`] : []),
  ]
  const lines = Object.entries(sections).flatMap(([title, its]) =>
    its.length > 0 ? [title, ...its.flatMap(linesOf)] : [],
  )
  return `${lines.join('\n') || 'no binding grants it'}\n`
}
