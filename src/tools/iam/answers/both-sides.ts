// For `--since`: what the sources of one side tell of the other.
import { Declarations, type DeclaredBinding } from '../model/model.ts'
import type { Sources } from './load.ts'

/** A file with no bindings, such as that of `podmint roles`, describes roles and groups for a side that lacks them. */
function lentBy(other: Sources, own: Sources): Declarations[] {
  const defined = new Set(own.sources.flatMap(({ roles }) => roles.map(({ name }) => name)))
  const hasGroups = own.sources.some(({ groups }) => groups.size > 0)
  return other.sources
    .filter(
      ({ format, bindings, resources }) =>
        format === 'policy-file' && bindings.length + resources.length === 0,
    )
    .map(({ roles, groups }) => {
      const lent = new Declarations('policy-file')
      for (const role of roles) if (!defined.has(role.name)) lent.roles.push(role)
      for (const [group, accounts] of hasGroups ? [] : groups) lent.groups.set(group, accounts)
      return lent
    })
}

/** Manifests, unlike a plan, do not show a deletion. So an export beside them still has what a deleted object granted. */
function deletedSince(earlier: Sources, later: Sources): Declarations[] {
  const grantsOf = ({ sources }: Sources): (DeclaredBinding & { member: string })[] =>
    sources
      .flatMap(({ format, bindings }) => (format === 'config-connector' ? bindings : []))
      .flatMap((binding) =>
        binding.planned ? binding.members.map((member) => ({ ...binding, member })) : [],
      )
  const keyOf = ({ resource, role, member, condition }: DeclaredBinding & { member: string }): string =>
    JSON.stringify([resource, role, member, condition])
  const kept = new Set(grantsOf(later).map(keyOf))
  const deleted = new Declarations('config-connector')
  const doubt = 'its object is gone from the manifests'
  for (const grant of grantsOf(earlier))
    if (!kept.has(keyOf(grant)))
      deleted.removals.push({
        ...grant,
        how: 'deletes',
        only: 'unplanned',
        condition: grant.condition ?? null,
        doubt,
      })
  return deleted.removals.length > 0 ? [deleted] : []
}

export const bothSides = (later: Sources, earlier: Sources): Sources[] => [
  { ...later, sources: [...lentBy(earlier, later), ...later.sources, ...deletedSince(earlier, later)] },
  {
    ...earlier,
    sources: [
      ...lentBy(later, earlier),
      ...earlier.sources,
      ...later.sources.flatMap(({ imported }) => imported ?? []),
    ],
  },
]
