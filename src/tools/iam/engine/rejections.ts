// What Google rejects, though each member and each expression in it is well formed.
import { groupBy } from '../../../base/core/group-by.ts'
import type { Binding } from '../model/bindings.ts'
import type { Hierarchy } from '../model/hierarchy.ts'
import {
  type DeclaredBinding,
  type DeclaredDenial,
  type DeclaredResource,
  UNRESOLVED,
  faultAt,
} from '../model/model.ts'
import { bucketOf, isInBucket, isUnresolvedName } from '../model/resource-names.ts'
import { BASIC_ROLES, isRoleName } from '../model/roles.ts'
import { latestOf } from './denials.ts'

const MAX_MEMBERS = 1500

export const isEveryone = (member: string): boolean =>
  member === 'allUsers' || member === 'allAuthenticatedUsers'

/** What the sources tell of the resources that bindings are on. */
export interface Placement {
  readonly hierarchy: Hierarchy
  /** True for a bucket without uniform access. */
  hasAcls(resource: string): boolean
  isNeverPublic(resource: string): boolean
}

export function placementOf(resources: readonly DeclaredResource[], hierarchy: Hierarchy): Placement {
  const bucketsWhere = (fact: keyof DeclaredResource, value: boolean): Set<string> =>
    new Set(latestOf(resources, fact).flatMap((one) => (one[fact] === value ? one.name : [])))
  const [withAcls, neverPublic] = [bucketsWhere('uniformAccess', false), bucketsWhere('isNeverPublic', true)]
  return {
    hierarchy,
    hasAcls: (resource) => withAcls.has(resource),
    isNeverPublic: (resource) => neverPublic.has(bucketOf(resource)),
  }
}

function faultOfRole({ role, resource }: DeclaredBinding, hierarchy: Hierarchy): string | false {
  if (role !== UNRESOLVED.role && !isRoleName(role)) return `malformed role "${role}": expected roles/NAME`
  if (isUnresolvedName(resource)) return false
  if (role.startsWith('roles/storage.legacy') && !isInBucket(resource)) return `${role} is only for buckets`
  if (BASIC_ROLES.includes(role) && isInBucket(resource)) return `Google takes no ${role} on a bucket`
  const owner = /^(.+)\/roles\//.exec(role)?.[1]
  const isOutside =
    owner !== undefined && hierarchy.covers(hierarchy.spell(owner), hierarchy.locate(resource)) === false
  return isOutside && `${role} can be granted only in ${owner}`
}

/** By the part of the binding that is at fault. */
export function faultsOfBinding(
  binding: DeclaredBinding,
  placement: Placement,
): Record<string, string | false | undefined> {
  const { resource, role, members, condition } = binding
  const everyone = members.find(isEveryone)
  const unconditional = BASIC_ROLES.includes(role)
    ? role
    : (everyone ?? (placement.hasAcls(resource) && 'a bucket without uniform access'))
  return {
    condition: condition && unconditional && `Google takes no condition on ${unconditional}`,
    role: faultOfRole(binding, placement.hierarchy),
  }
}

export function faultOfDenial({
  misspelt,
  permissions,
  exceptPermissions,
  condition,
}: DeclaredDenial): string | false {
  if (misspelt) return `a principal starts with principal:// or principalSet://, unlike ${misspelt}`
  const plain = [...permissions, ...exceptPermissions].find((one) => /^\w+\.[^/]+$/.test(one))
  if (plain) return `a permission has the form storage.googleapis.com/objects.get, unlike ${plain}`
  const code = condition?.expression.replace(/"[^"]*"|'[^']*'|\/\/.*/g, '') ?? ''
  return (
    /\b(?:request|api)\.|\bresource\.(?:name|type|service)\b/.test(code) && 'a condition can read only tags'
  )
}

/** Refuses a policy that would have more members than Google takes. Those that Google already holds do not count. */
export function checkPolicySizes(bindings: readonly Binding[]): void {
  // A dataset keeps its members in an access list, which has other limits.
  const wanted = bindings.filter(
    ({ handWritten, planned, doubt, resource }) =>
      (handWritten || planned === 'written' || planned === 'kept') &&
      doubt === undefined &&
      !isUnresolvedName(resource) &&
      !/\/datasets\/[^/]+$/.test(resource),
  )
  for (const policy of groupBy(wanted, ({ resource }) => [resource]).values()) {
    const added = policy.length > MAX_MEMBERS && policy.findLast(({ planned }) => planned !== 'kept')
    if (!added) continue
    const distinct = new Set(
      policy.map((one) => `${one.role} ${one.member.text} ${one.condition?.expression}`),
    )
    if (distinct.size > MAX_MEMBERS)
      throw faultAt(added.from, `Google takes at most ${MAX_MEMBERS} members in one resource's policy`)
  }
}
