import { isDeepStrictEqual } from 'node:util'
import type { Site } from '../../../base/google/provider.ts'
import { Hierarchy } from '../model/hierarchy.ts'
import {
  type Declarations,
  type DeclaredBinding,
  type DeclaredDenial,
  type DeclaredRole,
  HIDDEN,
  type Removal,
  faultAt,
} from '../model/model.ts'
import { isResourceName } from '../model/resource-names.ts'
import { BUILT_IN_ROLES, type Role } from '../model/roles.ts'
import { Compiler } from './compile.ts'
import { SERVICE_LIMITS, bucketLimits } from './denials.ts'
import { FollowedNames } from './followed-names.ts'
import { Policy } from './policy.ts'
import { assemblePools } from './pools.ts'
import { checkPolicySizes, placementOf } from './rejections.ts'
import { Removals } from './removals.ts'
import type { StandIns } from './subject.ts'

export interface AssemblyOptions {
  readonly site: Site
  readonly standIns?: StandIns
  /** True if podmint is connected to no cluster, so that no provider can rely on that cluster's keys. */
  readonly withoutCluster?: boolean
}

/** The built-in roles and the declared ones. A declared one replaces a built-in one of its name. */
function assembleRoles(declared: readonly DeclaredRole[]): ReadonlyMap<string, Role> {
  const latest = new Map<string, DeclaredRole>()
  for (const role of declared) {
    const earlier = latest.get(role.name)
    if (earlier === undefined || (role.planned && !earlier.planned)) latest.set(role.name, role)
    else if (
      !role.planned === !earlier.planned &&
      !isDeepStrictEqual(new Set(role.permissions), new Set(earlier.permissions))
    )
      throw faultAt(role.from, `this role is listed twice, and differently at ${earlier.from.where}`)
  }
  const roles = new Map(BUILT_IN_ROLES)
  for (const { name, permissions } of latest.values())
    if (permissions) roles.set(name, { permissions: new Set(permissions), complete: true })
  return roles
}

function assembleGroups(sources: readonly Declarations[]): ReadonlyMap<string, readonly string[]> {
  const all = new Map<string, string[]>()
  for (const [group, accounts] of sources.flatMap(({ groups }) => [...groups]))
    all.set(group, [...(all.get(group) ?? []), ...accounts])
  return all
}

/** A plan's form of a deny policy replaces any other. */
function denyRulesIn(sources: readonly Declarations[], hierarchy: Hierarchy): DeclaredDenial[] {
  // A policy's name is `RESOURCE ID`, where a project may be an ID or a number.
  const keyOf = (name: string): string => name.replace(/^\S+/, (on) => hierarchy.nameOf(on))
  const policies = sources.flatMap((source) => [...source.denials])
  const inPlan = new Set(policies.flatMap(([name, [rule]]) => (rule?.planned ? keyOf(name) : [])))
  return policies.flatMap(([name, rules]) =>
    rules.filter(({ planned }) => (planned ? planned !== 'deleted' : !inPlan.has(keyOf(name)))),
  )
}

/** A binding is as hidden, or as secret, as the permissions of its role. */
function withRoleOf(roles: readonly DeclaredRole[]): (binding: DeclaredBinding) => DeclaredBinding {
  const hidden = { original: HIDDEN, doubt: 'the plan does not show the permissions of its role' }
  const marks = new Map<string, Partial<DeclaredBinding>>()
  for (const { name, permissions, sensitive } of roles)
    if (!permissions || sensitive)
      marks.set(name, { ...(!permissions && hidden), ...(sensitive && { sensitive }) })
  return (binding) => (marks.has(binding.role) ? { ...binding, ...marks.get(binding.role) } : binding)
}

/** Empty if it could be any resource. */
function taggedName(fullName: string | undefined, hierarchy: Hierarchy): string {
  const name = hierarchy.spell(fullName?.replace(/^\/\/[^/]+\//, '') ?? '')
  return isResourceName(name) && !/^projects\/\d/.test(name) ? name : ''
}

/** An export may name a resource only by an ID that no source explains. */
function withoutId(binding: DeclaredBinding): DeclaredBinding {
  const { resource } = binding
  if (!/\/(?:serviceAccounts|managedZones)\/\d+$/.test(resource)) return binding
  const doubt = 'the export gives only the ID of its resource; add one with --content-type=resource'
  return { ...binding, resource: resource.replace(/\d+$/, '*'), doubt, original: resource }
}

/** Adds the sources up. Any fault is an `invalid` Failure that says where it is. */
export async function assemble(
  sources: readonly Declarations[],
  { site, standIns = {}, withoutCluster = false }: AssemblyOptions,
): Promise<{ policy: Policy; warnings: string[] }> {
  const resources = sources.flatMap((source) => source.resources)
  const handWritten = sources.every(
    ({ format, bindings, denials }) =>
      format === 'policy-file' &&
      [...bindings, ...[...denials.values()].flat()].every((one) => one.handWritten),
  )
  const projectNumber = standIns.projectNumber ? undefined : site.projectNumber
  const hierarchy = new Hierarchy(resources, { ...site, projectNumber })
  const spelt = <T extends Pick<Removal, 'resource' | 'followed'>>(one: T): T => ({
    ...one,
    resource: one.resource && hierarchy.nameOf(one.resource),
    followed: one.followed?.map((name) => hierarchy.spell(name)),
  })
  const declaredRoles = sources.flatMap(({ roles }) => roles)
  const followedNames = new FollowedNames(
    sources
      .flatMap(({ bindings, removals }) => [...bindings, ...removals])
      .flatMap(({ followed = [] }) => followed.map((name) => hierarchy.spell(name))),
    [...hierarchy.resources, ...declaredRoles].map(({ name }) => name),
  )

  const shown = new Set(
    resources.flatMap(({ name, showsPolicy }) => (showsPolicy ? hierarchy.nameOf(name) : [])),
  )
  const declaredBindings = sources
    .flatMap((source) => source.bindings.map((binding) => followedNames.doubted(withoutId(spelt(binding)))))
    .map(withRoleOf(declaredRoles))
    .filter(({ presumed, resource }) => !(presumed && shown.has(resource)))
  const rules = denyRulesIn(sources, hierarchy)

  const hasCondition = [...declaredBindings, ...rules].some(({ condition }) => condition)
  const compiler = new Compiler(
    placementOf(resources, hierarchy),
    hasCondition ? (await import('../model/cel/compile.ts')).compileCondition : undefined,
  )
  const bindings = declaredBindings.flatMap((binding) => compiler.bindings(binding))
  checkPolicySizes(bindings)
  const removals = new Removals(
    sources.flatMap((source) => source.removals.map((removal) => followedNames.doubted(spelt(removal)))),
    bindings,
    { hierarchy, followedNames },
  )
  const conflicts = removals.applyTo(bindings)
  const pools = await assemblePools(sources, { site, hierarchy, withoutCluster })
  const unread = sources.flatMap((source) => source.unread)
  const policy = new Policy({
    pools,
    roles: assembleRoles(declaredRoles),
    hierarchy,
    followedNames,
    bindings,
    denials: [
      ...rules.map((rule) => compiler.denial(spelt(rule))),
      ...bucketLimits(resources),
      ...SERVICE_LIMITS,
    ],
    removals,
    unread,
    tagged: new Set(unread.flatMap(({ kind, on }) => (kind === 'tag' ? taggedName(on, hierarchy) : []))),
    changes: new Set(unread.map(({ kind, planned }) => `${kind} ${planned ?? 'kept'}` as const)),
    groups: assembleGroups(sources),
    formats: new Set(sources.map(({ format }) => format)),
    handWritten,
    standIns,
  })
  const leftOut = pools.unread.map(
    ({ where }) => `${where}: it is left out, as podmint cannot read all of it`,
  )
  return {
    policy,
    warnings: [
      ...compiler.warnings,
      ...sources.flatMap(({ warnings }) => warnings),
      ...conflicts,
      ...leftOut,
    ],
  }
}
