// `can-i --since`: the permissions that each workload gains and loses between two sets of sources.
import { isDeepStrictEqual } from 'node:util'
import { fullName } from '../../../base/core/workload.ts'
import type { Question } from '../engine/policy.ts'
import { type Binding, SENSITIVE, type ShownBinding, showBinding } from '../model/bindings.ts'
import { ANY_FAMILY, familyOf, isResourceName } from '../model/resource-names.ts'
import { UNRESOLVED } from '../model/model.ts'
import { KNOWN_PERMISSIONS } from '../model/resource-types.ts'
import { type Truth, all, any, not } from '../model/truth.ts'
import type { Access, Acting, WorkloadIdentity } from './access.ts'
import { conditionText } from './answer-text.ts'
import { Fingerprints, readsTags } from './fingerprints.ts'
import { type Shifts, shiftsBetween } from './shifts.ts'
import type { Workloads } from './workloads.ts'

export interface Difference extends ShownBinding {
  /** Those of the role's permissions that change. Empty if podmint cannot name them. */
  readonly permissions: readonly string[]
  /** False if podmint cannot tell whether they change. */
  readonly certain: boolean
}

/** What `can-i --since --json` prints a list of. */
export interface Change {
  readonly as: string
  readonly gains: readonly Difference[]
  readonly loses: readonly Difference[]
}

const MAX_NAMED_PERMISSIONS = 5
/** Stands for the permissions of a role that podmint does not know. */
const THE_REST = 'other.permissions.unnamed'
const MAY = 'podmint cannot tell'

interface Side {
  readonly access: Access
  readonly acting: Acting
  readonly held: readonly { binding: Binding; truth: Truth }[]
}

/** Whether anything denies it. `by` names the rules that might, and whom, so that two doubts can be compared. */
function denied(
  { access, acting: { subject } }: Side,
  question: Question,
  prints: Fingerprints,
): { truth: Truth; by: string } {
  const denials = subject ? access.policy.denialsFor(subject, question) : []
  return {
    truth: any(denials.map(({ truth }) => truth)),
    by: [subject?.members[0], ...denials.map(({ denial }) => prints.ofDenial(denial))].join(),
  }
}

/** Whether this side grants all that `binding`, of the other side, grants of the question. */
function makesUpFor(
  { access: { policy }, acting: { subject, token } }: Side,
  binding: Binding,
  question: Question,
  prints: Fingerprints,
  hasSameTags: boolean,
): Truth {
  if (subject === undefined || token.outcome === 'no') return false
  const granted = Array.from(policy.bindingsFor(subject.keys, question), (theirs) => {
    const role = policy.facts.roles.get(theirs.role)
    const mayHoldRest = !role?.complete || [...role.permissions].some((one) => !KNOWN_PERMISSIONS.has(one))
    const held =
      question.permission === THE_REST
        ? theirs.role === binding.role || (mayHoldRest && MAY)
        : policy.holds(theirs.role, question.permission)
    if (held === false || theirs.withdrawn !== undefined) return false
    // A grant on one topic cannot replace one on the whole project, unless a condition had narrowed that one.
    const reaches = policy.reaches(theirs, binding.condition ? question : { ...question, inside: undefined })
    const isSame = !theirs.condition || theirs.condition.expression === binding.condition?.expression
    const result =
      (isSame && (hasSameTags || !readsTags(theirs))) || policy.conditionOf(theirs, question, subject)
    // Another condition is in doubt even while it holds, since it may end at another time.
    const met = typeof result !== 'object' && all(result, isSame || MAY)
    const isSure = theirs.doubt ?? (prints.isComparable(theirs) || MAY)
    return all(held, reaches, met, isSure, subject.isSelectedBy(theirs.member))
  })
  return all(any(granted), token.allowed || MAY)
}

/** What the workload has on one side and not on the other. */
function missingFrom(one: Side, other: Side, shifts: Shifts): Difference[] {
  const { moved, movedIn, hasDenyRules, denials, prints, time } = shifts
  const [{ policy }, { policy: theirPolicy }] = [one.access, other.access]
  // A binding's twin is the same binding on the other side.
  const printOf = ({ binding, truth }: Side['held'][number]): string =>
    `${prints.ofBinding(binding)} ${truth === true}`
  const [token, theirToken] = [one, other].map(({ access, acting }) => prints.ofToken(access, acting, time))
  const twins = new Set(token === theirToken ? other.held.map(printOf) : [])
  const isSameCaller = one.acting.subject?.members[0] === other.acting.subject?.members[0]

  const isSecret = (name: string, { resource }: Binding): boolean =>
    name !== resource && [policy, theirPolicy].some(({ facts }) => facts.hierarchy.find(name)?.sensitive)

  function isLost(
    { binding, truth }: Side['held'][number],
    permission: string,
    name: string,
    hasTwin: boolean,
  ): Truth {
    const [ours, theirs] = [
      policy.question(permission, name, time),
      theirPolicy.question(permission, name, time),
    ]
    // A role may hold permissions that are of no use where it is bound.
    if (ours === undefined || theirs === undefined || ours.resource.name !== name) return false
    const [before, after] = [denied(one, ours, prints), denied(other, theirs, prints)]
    // What was in doubt, and still is in the same way, has not changed.
    const isStillHeld =
      hasTwin && (permission === THE_REST || theirPolicy.holds(binding.role, permission) === true)
    const kept = all(
      isStillHeld ||
        makesUpFor(
          other,
          binding,
          theirs,
          prints,
          isDeepStrictEqual(ours.resource.tags, theirs.resource.tags),
        ),
      theirToken === '' || theirToken === token || MAY,
      isDeepStrictEqual(before, after) || not(after.truth),
    )
    // The loss is certain only if the condition held: for the whole resource, or for a name that it mentions.
    const mentioned = binding.condition?.expression.match(/(?<=["'])projects\/[^"']+/g) ?? []
    const samples = mentioned.flatMap((text) => [text, `${text}x`]).filter(isResourceName)
    const met = [ours, ...samples.map((sample) => policy.question(permission, sample, time))].some(
      (question) =>
        question?.resource.within.includes(name) &&
        policy.conditionOf(binding, question, one.acting.subject) === true,
    )
    return all(not(kept), truth, not(before.truth), met || MAY, policy.reaches(binding, ours) !== false)
  }

  return one.held.flatMap((held) => {
    const { binding } = held
    const role = policy.facts.roles.get(binding.role)
    // Of two accounts that may each be in a group, one may be and the other not.
    const hasTwin = twins.has(printOf(held)) && (isSameCaller || held.truth === true)
    if (binding.resource === UNRESOLVED.otherResource)
      return hasTwin ? [] : { ...showBinding(binding), permissions: [], certain: false }
    const family = familyOf(binding.resource)
    const meetsDenial =
      family === ANY_FAMILY ? denials.size > 0 : denials.has(family) || denials.has(ANY_FAMILY)
    const isAsBefore =
      hasTwin &&
      !meetsDenial &&
      isSameCaller &&
      isDeepStrictEqual(role, theirPolicy.facts.roles.get(binding.role))
    const hasMoved = moved.has(binding.resource) && (binding.condition !== undefined || hasDenyRules)
    const shifted = new Set([
      ...(hasMoved ? [binding.resource] : []),
      ...(movedIn.get(binding.resource) ?? []),
    ])
    return [...new Set([...(isAsBefore ? [] : [binding.resource]), ...shifted])].flatMap((name) => {
      const lost = [...(role?.permissions ?? []), ...(role?.complete ? [] : [THE_REST])]
        .map((permission) => ({
          permission,
          truth: isLost(held, permission, name, hasTwin && !shifted.has(name)),
        }))
        .filter(({ truth }) => truth !== false)
      return [true, false].flatMap((certain) => {
        const group = lost.filter(
          ({ truth, permission }) => (truth === true && (permission !== THE_REST || !role)) === certain,
        )
        const named = group.map(({ permission }) => permission).filter((one) => one !== THE_REST)
        // A line about unnamed permissions is left out if there are named ones to show.
        if (group.length === 0 || (named.length === 0 && lost.length > 1)) return []
        return {
          ...showBinding({ ...binding, resource: isSecret(name, binding) ? SENSITIVE : name }),
          permissions: binding.sensitive ? [] : named,
          certain,
        }
      })
    })
  })
}

/** Only the workloads for which something changes. */
export function compareAccess(
  before: Workloads,
  after: Workloads,
  asked: readonly WorkloadIdentity[],
  time: number,
): Change[] {
  const [earlier, later] = [before.access.policy.facts, after.access.policy.facts]
  const forLosses = shiftsBetween(earlier, later, time)
  const shifts = [forLosses, { ...forLosses, prints: new Fingerprints(later, earlier) }] as const
  const changes = asked.map((workload) => {
    const known = [before, after].map((workloads) => ({ workloads, own: workloads.describe(workload) }))
    // If its link is in doubt, each that it could have is compared, and no difference is certain.
    const links = new Set(
      known.flatMap(({ workloads, own }) => workloads.alternatives(own).map((one) => one.googleAccount)),
    )
    const pairs = [undefined, ...links].map((link) =>
      known.map(({ workloads, own }) => {
        const { access } = workloads
        const acting = workloads.acting(link && own.linkDoubt ? { ...own, googleAccount: link } : own, time)
        return { access, acting, held: access.held(acting) }
      }),
    )
    const differences = (from: 0 | 1, to: 0 | 1): Difference[] =>
      pairs
        .flatMap((pair) => missingFrom(pair[from] as Side, pair[to] as Side, shifts[from]))
        .map((one) => ({ ...one, certain: one.certain && links.size === 0 }))
    return { as: fullName(workload.account), gains: differences(1, 0), loses: differences(0, 1) }
  })
  return changes.filter(({ gains, loses }) => gains.length + loses.length > 0)
}

function differenceLines(verb: 'gain' | 'lose', difference: Difference): string[] {
  const { role, resource, condition, where, permissions, certain } = difference
  const more = permissions.length - MAX_NAMED_PERMISSIONS
  const named = permissions.slice(0, MAX_NAMED_PERMISSIONS).join(', ') + (more > 0 ? ` and ${more} more` : '')
  return [
    `  ${certain ? `${verb}s` : `may ${verb}`} ${role} on ${resource} (${where})`,
    ...(condition ? [`    ${conditionText(condition)}`] : []),
    `    ${named || 'permissions that podmint cannot name; the output of `podmint roles` as a --policy names them'}`,
  ]
}

export function formatChanges(changes: readonly Change[]): string {
  const lines = changes.flatMap(({ as, gains, loses }) => [
    as,
    ...loses.flatMap((difference) => differenceLines('lose', difference)),
    ...gains.flatMap((difference) => differenceLines('gain', difference)),
  ])
  return `${lines.join('\n') || 'no workload gains or loses access'}\n`
}
