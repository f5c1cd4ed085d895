// What a person or a script is told of a decision.
import { nearMisses, MAX_REMARKS, type Remark } from '../engine/near-misses.ts'
import type { Policy, Question, Verdict } from '../engine/policy.ts'
import type { Subject } from '../engine/subject.ts'
import { SENSITIVE, type ShownBinding, showBinding } from '../model/bindings.ts'
import { policyHolderOf } from '../model/resource-names.ts'
import { UNKNOWN_ROLE } from '../model/roles.ts'
import { type Outcome, isDoubt, outcomeOf } from '../model/truth.ts'
import { type NewBinding, holderFor } from './binding-text.ts'

export interface ShownRemark extends ShownBinding {
  readonly why: string
}

export interface Fix extends NewBinding {
  /** The form in which the sources would take it. */
  readonly form: 'policy-file' | 'terraform' | 'gcloud'
  /** What owns the role there, and would remove a member that is added elsewhere. */
  readonly addTo?: string | undefined
}

/** What `can-i --json` prints. */
export interface CanIAnswer {
  readonly outcome: Outcome
  readonly allowed: boolean
  /** The step that decided. A linked ServiceAccount may already fail to impersonate. */
  readonly principal: string
  readonly permission: string
  readonly resource: string
  readonly binding?: ShownBinding | undefined
  /** What refuses it whatever is granted, or might. */
  readonly denials: readonly { readonly where: string; readonly why: string; readonly certain: boolean }[]
  readonly misses: readonly ShownRemark[]
  /** Bindings that might grant it. */
  readonly doubts: readonly ShownRemark[]
  readonly unknownRoles: readonly string[]
  /** The other providers of the pool whose ServiceAccount of this name gets the same grant. */
  readonly alsoReaches: readonly string[]
  readonly notes: readonly string[]
  /** A binding that would grant it. */
  readonly fix?: Fix | undefined
}

export const NO_REMARKS = {
  denials: [],
  misses: [],
  doubts: [],
  unknownRoles: [],
  alsoReaches: [],
  notes: [],
}

const showRemark = ({ binding, why }: Remark): ShownRemark => ({ why, ...showBinding(binding) })

/** The binding that is going away, if there is one; else the smallest role on the resource itself. */
function fixFor(
  policy: Policy,
  { members }: Subject,
  question: Question,
  misses: readonly Remark[],
): Fix | undefined {
  const { formats, standIns, removals } = policy.facts
  const form = formats.has('terraform') ? 'terraform' : formats.has('assets') ? 'gcloud' : 'policy-file'
  const lost = misses.find(({ binding }) => binding.withdrawn && !binding.condition)?.binding
  const role = lost?.role ?? policy.roles.predefinedWith(question.permission)[0]
  // Only the older form of a member can do without the project's number.
  const member =
    lost?.member.text ?? members.find((text) => !standIns.projectNumber || text.startsWith('serviceAccount:'))
  if (role === undefined || member === undefined) return undefined
  const wanted = { resource: lost?.resource ?? policyHolderOf(question.resource.name), role, member }
  const resource = form === 'terraform' ? holderFor(wanted).name : wanted.resource
  const owner = removals.of({ resource, role }, member).find(({ removal }) => removal.how.startsWith('own'))
  // If the plan does not show whether that owns the role, either fix could be undone.
  if (owner && owner.truth !== true) return undefined
  return { ...wanted, resource, form, addTo: owner?.removal.from.where }
}

export function answerFrom(
  policy: Policy,
  subject: Subject,
  question: Question,
  verdict: Verdict,
): CanIAnswer {
  const { permission, resource, inside } = question
  const { truth, grants } = verdict
  const granting = grants.find((grant) => grant.truth === true)?.binding
  const notes = []
  if (inside) notes.push(`the permission is judged on ${inside[0]}, so the answer is for all of these`)
  const unusable = policy.facts.hierarchy.find(policyHolderOf(resource.name))?.unusable
  if (unusable) notes.push(`the resource ${unusable}`)
  const answer = {
    outcome: outcomeOf(truth),
    allowed: truth === true,
    principal: subject.members[0],
    permission,
    resource: resource.name,
    ...NO_REMARKS,
    binding: granting && showBinding(granting),
    denials: verdict.denials.slice(0, MAX_REMARKS).map(({ denial, truth }) => ({
      where: denial.from.where,
      why: isDoubt(truth) ? truth : denial.why,
      certain: truth === true,
    })),
    notes,
  }
  if (granting !== undefined || answer.denials[0]?.certain) return answer

  const unsure = grants.map(({ binding, truth }) => ({ binding, why: String(truth) }))
  const unknownRoles = unsure
    .filter(({ why }) => why === UNKNOWN_ROLE)
    .map(({ binding }) => (binding.sensitive ? SENSITIVE : binding.role))
  const lack = policy.unknownToSources(question)
  if (isDoubt(lack)) notes.push(lack)
  const misses = nearMisses(policy, subject, question)
  return {
    ...answer,
    misses: misses.map(showRemark),
    doubts: unsure
      .filter(({ why }) => why !== UNKNOWN_ROLE)
      .slice(0, MAX_REMARKS)
      .map(showRemark),
    unknownRoles: [...new Set(unknownRoles)],
    fix: unusable ? undefined : fixFor(policy, subject, question, misses),
  }
}
