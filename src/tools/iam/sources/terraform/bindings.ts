// `google_*_iam_member`, `_iam_binding` and `_iam_policy`, and the other resources that grant.
import { parseJsonObject } from '../../../../base/io/streams.ts'
import { type Declarations, type DeclaredBinding, UNRESOLVED, isUnresolvedPart } from '../../model/model.ts'
import {
  FULL_NAME_ARGUMENTS,
  type ResourceKind,
  instanceServiceOf,
  lastArgumentOf,
} from '../../model/resource-kinds.ts'
import { isResourceName, isUnresolvedName } from '../../model/resource-names.ts'
import {
  NOT_SHOWN,
  accessEntries,
  conditionIn,
  datasetMember,
  field,
  listIn,
  textIn,
} from '../google-objects.ts'
import { type Instance, dig } from './instances.ts'
import { type Names, kindOfType } from './names.ts'

export const BINDING_TYPE =
  /^(google_\w+)_(?:iam_(member|binding|policy|member_remove)|(?<=bigquery_dataset_)(access))$/

type RoleBinding = Pick<DeclaredBinding, 'role' | 'members' | 'condition'>

const WHOLLY_UNKNOWN: RoleBinding = { role: UNRESOLVED.role, members: [UNRESOLVED.member] }

const roleBindingIn = (value: unknown, role: string): RoleBinding => ({
  role: textIn(value, 'role') ?? role,
  members: listIn(field(value, 'members')).map(String),
  condition: conditionIn(field(value, 'condition')),
})

function wholePolicy(instance: Instance, names: Names): RoleBinding[] {
  const json = names.text(instance, 'policy_data')
  const policy = json === undefined ? undefined : parseJsonObject(json)
  if (policy !== undefined) return listIn(policy.bindings).map((one) => roleBindingIn(one, UNRESOLVED.role))
  // A `data "google_iam_policy"` that waits for the apply still shows its blocks.
  const [data, other] =
    names.origins(instance, 'policy_data', ({ type }) => type === 'google_iam_policy') ?? []
  if (data === undefined || other !== undefined) return [WHOLLY_UNKNOWN]
  // The plan reorders the blocks, so an unknown role is told only if all blocks together refer to just one.
  const [blocks, written] = [listIn(names.shown(data, 'binding')), listIn(data.config?.expressions.binding)]
  const roles = { references: written.flatMap((block) => listIn(dig(block, 'role', 'references'))) }
  return blocks.map((block) =>
    roleBindingIn(block, names.roleFrom(data, written.length === blocks.length ? roles : undefined)),
  )
}

function bindingsIn(instance: Instance, form: string, names: Names, resource: string): RoleBinding[] {
  if (form === 'policy') return wholePolicy(instance, names)
  const keys = [
    'role',
    'member',
    'members',
    'condition',
    'user_by_email',
    'group_by_email',
    'domain',
    'special_group',
    'iam_member',
  ]
  const values = Object.fromEntries(keys.map((key) => [key, names.shown(instance, key)]))
  if (form === 'access') return accessEntries([values], resource)
  const members = values.member === NOT_SHOWN ? names.memberOf(instance) : (values.member ?? values.members)
  return [roleBindingIn({ ...values, members }, names.roleFrom(instance, instance.config?.expressions.role))]
}

/** How to write the binding so that a plan shows its resource. */
function hintFor({ pattern, nameArgument = 'name' }: ResourceKind): string {
  const argument = lastArgumentOf(pattern)
  const own = `\${RESOURCE.${nameArgument}}`
  const whole = pattern.replace(/\{\w+\}$/, '\0').replace(/\{(\w+)\}/g, (_, key: string) => key.toUpperCase())
  const value = FULL_NAME_ARGUMENTS.includes(argument) ? whole.replace('\0', () => own) : own
  return `the plan does not show its resource; use values known before apply, as in ${argument} = "${value}", and set the project`
}

/** Adds one instance's bindings, and tells whether all of them were resolved. */
export function readBindings(into: Declarations, instance: Instance, names: Names): boolean {
  const { planned, startsOrEnds, from } = instance
  const [, type = '', iamForm, form = iamForm ?? ''] = BINDING_TYPE.exec(instance.type) ?? []
  const kind = kindOfType(type)
  const targets = (kind ? names.targetsOf(instance, kind) : [UNRESOLVED.otherResource]).map((name) =>
    isUnresolvedName(name) || isResourceName(name) ? name : UNRESOLVED.otherResource,
  )
  const isPlaced = targets.length === 1 && !targets.some(isUnresolvedName)
  const doubt = isPlaced || kind === undefined ? undefined : hintFor(kind)

  let isResolved = isPlaced
  for (const resource of targets) {
    const bindings = bindingsIn(instance, form, names, resource)
    const provenance = names.provenanceOf(instance)
    const common = { resource, service: instanceServiceOf(type), doubt, followed: names.followed, from }
    if (!isUnresolvedName(resource))
      into.resources.push({ name: resource, sensitive: provenance.sensitive, from })
    for (const { role, members: given, condition } of bindings) {
      const members =
        type === 'google_bigquery_dataset' ? given.map((one) => datasetMember(one, resource)) : given
      // An authorized view or routine names no member.
      isResolved &&= members.length === 0 || ![role, ...members, condition?.expression].some(isUnresolvedPart)
      if (form !== 'member_remove') into.bindings.push({ ...common, ...provenance, role, members, condition })
      else if (planned !== 'deleted')
        for (const member of members) into.removals.push({ ...common, how: 'deletes', role, member })
    }
    // Deleting or replacing a `_binding` or a `_policy` also takes the members that others have added.
    if (!['binding', 'policy'].includes(form) || (planned === 'deleted' && !startsOrEnds)) continue
    const ofRole = form === 'binding' && {
      role: bindings[0]?.role,
      condition: bindings[0]?.condition ?? null,
    }
    if (kind)
      into.removals.push({
        ...common,
        ...ofRole,
        only: targets.some(isUnresolvedName) && names.isOnNew(instance, kind) ? 'written' : undefined,
        how: planned === 'deleted' ? 'deletes' : planned ? 'owns' : 'owned',
      })
  }
  return isResolved
}
