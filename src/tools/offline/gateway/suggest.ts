// From recorded calls to the least bindings that allow them.
import { stringify } from 'yaml'
import { groupBy } from '../../../base/core/group-by.ts'
import { type NewBinding, asGcloud, asTerraform } from '../../iam/answers/binding-text.ts'
import { assemble } from '../../iam/engine/assemble.ts'
import { keysOf } from '../../iam/engine/subject.ts'
import type { Binding } from '../../iam/model/bindings.ts'
import { parseMember } from '../../iam/model/members.ts'
import { Declarations, cite } from '../../iam/model/model.ts'
import { policyHolderOf } from '../../iam/model/resource-names.ts'
import { judgedAt, misfitText } from '../../iam/model/resource-types.ts'
import { BASIC_ROLES, rolesWith } from '../../iam/model/roles.ts'
import type { Recording, Use } from './recorded-uses.ts'

export interface Suggestion {
  readonly bindings: readonly NewBinding[]
  /** What was left out or widened, and why. */
  readonly notes: readonly string[]
}

// The recorded members and resources are whole names, so no cluster or project need be given.
const NO_SITE = { projectId: 'none', projectNumber: '0', clusterName: 'none', clusterLocation: 'none' }

/** Such as `roles/storage.objectViewer` for `storage.objects.get`. The service's own roles come before another's. */
function smallestRoleWith(permission: string): string | undefined {
  const roles = rolesWith(permission).filter((role) => !BASIC_ROLES.includes(role))
  return roles.find((role) => role.startsWith(`roles/${permission.split('.')[0]}.`)) ?? roles[0]
}

/** A use, on the resource where a binding can allow it, with the smallest role that does. */
type Need = Use & NewBinding

/** Sorted, so that the same calls give the same bindings in any order. */
function needsOf({ uses, created }: Recording, notes: Set<string>): Need[] {
  const permissions = new Set(Array.from(uses.values(), ({ permission }) => permission))
  const roles = new Map(Array.from(permissions, (permission) => [permission, smallestRoleWith(permission)]))
  const needs = [...uses.values()].flatMap(({ member, permission, resource: used }) => {
    const [role, judged] = [roles.get(permission), judgedAt(permission, used, [])]
    if (member === 'allUsers')
      notes.add(`${used} was called without a token; if it should be public, grant that to allUsers yourself`)
    else if (role === undefined) notes.add(`podmint knows no predefined role with ${permission}`)
    else if (judged === undefined) notes.add(misfitText(permission, used))
    else {
      const resource = policyHolderOf(judged.name)
      // Nothing can be bound on a resource before it exists, and its name may differ next time.
      const project = created.get(resource)
      if (project !== undefined)
        notes.add(`the program creates resources in ${project}, so their roles are granted there`)
      return { member, permission, role, resource: project ?? resource }
    }
    return []
  })
  const keyOf = ({ resource, member, permission }: Use): string => `${resource} ${member} ${permission}`
  return needs.sort((one, other) => (keyOf(one) < keyOf(other) ? -1 : 1))
}

/** Binds each need's role, and then drops each binding that the others make up for, as `can-i` would judge it. */
async function leastBindings(needs: readonly Need[]): Promise<NewBinding[]> {
  const declared = new Declarations('policy-file')
  for (const [need] of groupBy(needs, ({ resource, role, member }) => [
    `${resource} ${role} ${member}`,
  ]).values()) {
    const { resource, role, member } = need as Need
    declared.bindings.push({ resource, role, members: [member], handWritten: false, from: cite('suggest') })
  }
  const { policy } = await assemble([declared], { site: NO_SITE })
  const grantors = needs.map(({ member: text, permission, resource }) => {
    const [member, question] = [parseMember(text), policy.question(permission, resource, Date.now())]
    if (question === undefined) return []
    return [...policy.bindingsFor(keysOf(member).slice(0, 1), question)].filter(
      (binding) => binding.member.text === member.text && policy.applies(binding, question) === true,
    )
  })
  const kept = new Set(policy.facts.bindings)
  const alternatives = groupBy<Binding[], Binding>(grantors, (bindings) => bindings)
  for (const binding of kept) {
    const hasOther = (bindings: Binding[]): boolean =>
      bindings.some((one) => one !== binding && kept.has(one))
    if (alternatives.get(binding)?.every(hasOther)) kept.delete(binding)
  }
  return Array.from(kept, ({ resource, role, member }) => ({ resource, role, member: member.text }))
}

export async function suggest(recording: Recording): Promise<Suggestion> {
  const notes = new Set(recording.notes)
  if (recording.uses.size === 0) notes.add('no calls were recorded')
  return { bindings: await leastBindings(needsOf(recording, notes)), notes: [...notes] }
}

function asPolicyFile(bindings: readonly NewBinding[]): string {
  const resources = Array.from(
    groupBy(bindings, ({ resource }) => [resource]),
    ([name, onResource]) => {
      const byRole = groupBy(onResource, ({ role }) => [role])
      const bindings = Array.from(byRole, ([role, group]) => ({
        role,
        members: group.map(({ member }) => member),
      }))
      return { name, policy: { bindings } }
    },
  )
  return stringify({ resources }, { lineWidth: 0 })
}

export const FORMATS = {
  policy: asPolicyFile,
  gcloud: (bindings: readonly NewBinding[]): string =>
    bindings.map((binding) => `${asGcloud(binding)}\n`).join(''),
  terraform: (bindings: readonly NewBinding[]): string =>
    bindings.map((binding) => `${asTerraform(binding)}\n`).join('\n'),
}
