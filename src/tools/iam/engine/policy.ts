// The one decision that `can-i`, `who-can`, the offline STS and the gateway share:
// some binding grants the permission, and nothing denies it. Each part of that is true, false or in doubt.
import { groupBy } from '../../../base/core/group-by.ts'
import { type Binding, SENSITIVE } from '../model/bindings.ts'
import type { AccessRequest, ConditionResult } from '../model/cel/compile.ts'
import type { Hierarchy, LocatedResource } from '../model/hierarchy.ts'
import { type SourceFormat, UNRESOLVED, type Unread, type UnreadChange } from '../model/model.ts'
import type { Principal } from '../model/principal.ts'
import { kindsOf } from '../model/resource-kinds.ts'
import { ANY_FAMILY, accountEmailOf, familyOf, isContainer, policyHolderOf } from '../model/resource-names.ts'
import { KNOWN_PERMISSIONS, attributesOf, canGrant, judgedAt } from '../model/resource-types.ts'
import { type Role, RoleCatalog, holds } from '../model/roles.ts'
import { type Truth, all, any, isDoubt, not } from '../model/truth.ts'
import { uniqueIdOf } from '../model/world.ts'
import { type Denial, namesPermission } from './denials.ts'
import { type FollowedNames, MAY_ADD_TEXT } from './followed-names.ts'
import type { Pools } from './pools.ts'
import type { Removals } from './removals.ts'
import { type StandIns, Subject, keysOf } from './subject.ts'

/** What the sources add up to. */
export interface Facts {
  readonly pools: Pools
  readonly roles: ReadonlyMap<string, Role>
  readonly hierarchy: Hierarchy
  readonly followedNames: FollowedNames
  readonly bindings: readonly Binding[]
  readonly denials: readonly Denial[]
  readonly removals: Removals
  readonly groups: ReadonlyMap<string, readonly string[]>
  readonly unread: readonly Unread[]
  readonly changes: ReadonlySet<UnreadChange>
  /** The resources that have a tag binding. An empty name stands for any. */
  readonly tagged: ReadonlySet<string>
  readonly formats: ReadonlySet<SourceFormat>
  /** Whether a person wrote all the sources, which then list all that exists. */
  readonly handWritten: boolean
  readonly standIns: StandIns
}

/** A permission, on the resource where Google judges it. */
export interface Question {
  readonly permission: string
  readonly resource: LocatedResource
  /** Set if the question is about all the resources of the permission's type that lie in `resource`. */
  readonly inside: readonly string[] | undefined
  /** The names that a plan refers to, and that added text would turn into this resource's. */
  readonly shorterNames: readonly string[]
  readonly request: AccessRequest
}

export interface Verdict {
  readonly truth: Truth
  /** The bindings that grant it or might. If one is sure to, it is the only one. */
  readonly grants: readonly { readonly binding: Binding; readonly truth: Truth }[]
  readonly denials: readonly { readonly denial: Denial; readonly truth: Truth }[]
}

const NO_TAGS: ReadonlyMap<string, string> = new Map()
const IN_PART = 'it is on only some of these resources'
// More would only lengthen the explanation.
const MAX_DOUBTS = 20

export class Policy {
  readonly facts: Facts
  readonly roles: RoleCatalog
  /** By the keys of their member, and then by the family of their resource. */
  readonly #bindings = new Map<string, ReadonlyMap<string, readonly Binding[]>>()
  /** By a permission that their role may have, and then likewise. */
  readonly #byPermission = new Map<string, ReadonlyMap<string, readonly Binding[]>>()
  readonly #byKey: ReadonlyMap<string, readonly Binding[]>
  readonly #denials: ReadonlyMap<string, readonly Denial[]>
  readonly #emails = new Set<string>()
  readonly #secretEmails = new Set<string | undefined>()
  /** Made at first need: it takes a hash for each account. */
  #emailOfId: Map<string, string> | undefined

  constructor(facts: Facts) {
    this.facts = facts
    this.roles = new RoleCatalog(facts.roles)
    this.#byKey = groupBy(facts.bindings, ({ member }) => keysOf(member))
    this.#denials = groupBy(facts.denials, ({ resource = '' }) => [familyOf(resource)])
    // Google takes no binding to an account that does not exist.
    for (const { member } of facts.bindings)
      if (member.kind === 'google') this.#emails.add(member.text.slice('serviceAccount:'.length))
    for (const { member, resource } of facts.bindings.filter(({ sensitive }) => sensitive))
      this.#secretEmails.add(member.text.replace('serviceAccount:', '')).add(accountEmailOf(resource))
    for (const { name, unusable } of facts.hierarchy.resources) {
      const email = accountEmailOf(name)
      if (email !== undefined) this.#emails[unusable === undefined ? 'add' : 'delete'](email)
    }
  }

  /** The Google service accounts that exist and can get tokens. */
  get accounts(): ReadonlySet<string> {
    return this.#emails
  }

  /** An account's email, unless a plan may have marked it as sensitive. */
  shown(email: string): string {
    return this.#secretEmails.has(email) ? SENSITIVE : email
  }

  accountOf(emailOrId: string): string | undefined {
    if (!/^\d+$/.test(emailOrId)) return this.#emails.has(emailOrId) ? emailOrId : undefined
    this.#emailOfId ??= new Map(Array.from(this.#emails, (email) => [uniqueIdOf(email), email]))
    return this.#emailOfId.get(emailOrId)
  }

  subject(principal: Principal | undefined): Subject {
    return new Subject(principal, this.facts, (keys) => this.bindingsUnder(keys, [ANY_FAMILY]))
  }

  /** Undefined if the permission has nothing to do with the resource. `time` is in milliseconds since 1970. */
  question(permission: string, name: string, time: number, bucketProject?: string): Question | undefined {
    const { hierarchy } = this.facts
    const asked = hierarchy.locate(
      name.replace(/(?<=^projects\/[^/]+\/serviceAccounts\/)\d+$/, (id) => this.accountOf(id) ?? id),
      bucketProject,
    )
    const judged = judgedAt(permission, asked.name, asked.lineage)
    if (judged === undefined) return undefined
    const { inside } = judged
    const resource = judged.name === asked.name ? asked : hierarchy.locate(judged.name, bucketProject)
    const sample = inside?.[0] ?? resource.name
    const attributes = attributesOf(sample, hierarchy.numberOf(sample.split('/')[1] ?? ''), permission)
    // A project's secrets may be global or regional, so their names share no prefix.
    const namePrefix = inside && (inside.length > 1 ? '' : attributes?.name?.split('*')[0])
    // What lies in a project can have tags of its own.
    const tags = inside && isContainer(resource.name) ? undefined : this.#tagsOf(resource)
    const shorterNames = this.facts.followedNames.extendedBy(resource.name)
    return { permission, resource, inside, shorterNames, request: { time, attributes, namePrefix, tags } }
  }

  decide(subject: Subject, question: Question): Verdict {
    const denials = this.denialsFor(subject, question)
    const denied = any(denials.map(({ truth }) => truth))
    let grants = []
    for (const binding of this.bindingsFor(subject.keys, question)) {
      const applies = this.applies(binding, question, subject)
      const truth = applies === false ? false : all(subject.isSelectedBy(binding.member), applies)
      if (truth === true) {
        grants = [{ binding, truth }]
        break
      }
      if (truth !== false && grants.length < MAX_DOUBTS) grants.push({ binding, truth })
    }
    const granted = any([...grants.map(({ truth }) => truth), this.unknownToSources(question)])
    return { truth: all(granted, not(denied)), grants, denials }
  }

  /** Whether the binding gives its member the permission there. */
  applies(binding: Binding, question: Question, subject?: Subject): Truth {
    const held = binding.withdrawn === undefined && this.holds(binding.role, question.permission)
    const reaches = held !== false && this.reaches(binding, question)
    if (reaches === false) return false
    const met = this.conditionOf(binding, question, subject)
    return all(binding.doubt ?? true, held, reaches, typeof met === 'object' ? false : met)
  }

  holds(role: string, permission: string): Truth {
    return role === UNRESOLVED.role
      ? 'the sources do not show its role'
      : holds(this.facts.roles.get(role), permission)
  }

  /** Whether a policy on this resource has a say in the question. */
  reaches(
    on: Pick<Denial, 'resource'> & Pick<Binding, 'followed' | 'service'>,
    { permission, resource, inside, shorterNames }: Question,
  ): Truth {
    const { hierarchy } = this.facts
    if (on.resource === undefined) return true
    if (on.service && KNOWN_PERMISSIONS.has(permission) && !permission.startsWith(`${on.service}.`))
      return false
    if (on.resource === UNRESOLVED.otherResource)
      return (
        kindsOf(policyHolderOf(inside?.[0] ?? resource.name)).length === 0 &&
        'podmint cannot name its resource'
      )
    const covers = hierarchy.covers(on.resource, resource)
    if (covers === false && shorterNames.some((name) => on.followed?.includes(name))) return MAY_ADD_TEXT
    if (covers === false && inside) {
      const part = hierarchy.locate(on.resource)
      const isOfUse = judgedAt(permission, part.name, [])?.name === part.name
      return isOfUse && hierarchy.covers(resource.name, part) !== false && IN_PART
    }
    return covers !== false && all(covers, canGrant(on.resource, permission, resource.name))
  }

  conditionOf(of: Pick<Denial, 'condition'>, { request }: Question, subject?: Subject): ConditionResult {
    const result = of.condition?.test({ ...request, cluster: subject?.cluster }) ?? true
    return typeof result === 'string' ? `its condition cannot be judged: ${result}` : result
  }

  /** Those that deny it or might, the sure ones first. */
  denialsFor(subject: Pick<Subject, 'isSelectedBy'>, question: Question): Verdict['denials'] {
    const selects = (members: Denial['members']): Truth =>
      any(members.map((one) => subject.isSelectedBy(one)))
    return (familiesOf(question) ?? [...this.#denials.keys()])
      .flatMap((family) => this.#denials.get(family) ?? [])
      .flatMap((denial) => {
        if (!namesPermission(denial, question.permission)) return []
        const who = all(selects(denial.members), not(selects(denial.exceptMembers)))
        const met = this.conditionOf(denial, question)
        const truth = all(
          this.reaches(denial, question),
          denial.doubt ?? true,
          who,
          typeof met === 'object' || met,
        )
        return truth === false ? [] : { denial, truth }
      })
      .sort((one, other) => Number(isDoubt(one.truth)) - Number(isDoubt(other.truth)))
  }

  /** The bindings under these keys that are near enough to have a say in the question. */
  bindingsFor(keys: readonly string[], question: Question): Iterable<Binding> {
    return this.bindingsUnder(keys, familiesOf(question))
  }

  /** Those that are near enough, and whose role may have the permission. */
  bindingsOfAnyone(question: Question): Binding[] {
    const { permission } = question
    const byFamily =
      this.#byPermission.get(permission) ??
      groupBy(this.facts.bindings, ({ role, resource }) =>
        this.holds(role, permission) === false ? [] : [familyOf(resource)],
      )
    this.#byPermission.set(permission, byFamily)
    return (familiesOf(question) ?? [...byFamily.keys()]).flatMap((family) => byFamily.get(family) ?? [])
  }

  /** On resources of these families, or of any. */
  *bindingsUnder(keys: readonly string[], families?: readonly string[]): Generator<Binding> {
    for (const key of keys) {
      const bindings = this.#byKey.get(key)
      if (bindings === undefined) continue
      const byFamily = this.#bindings.get(key) ?? groupBy(bindings, ({ resource }) => [familyOf(resource)])
      this.#bindings.set(key, byFamily)
      for (const family of families ?? byFamily.keys()) yield* byFamily.get(family) ?? []
    }
  }

  /** Undefined if it may have tags that no policy file gives. */
  #tagsOf({ name, within, tags }: LocatedResource): AccessRequest['tags'] {
    const { hierarchy, tagged, changes, handWritten } = this.facts
    const withBinding = [
      ...within.filter((one) => tagged.has(one)),
      ...(tagged.has('') ? [policyHolderOf(name)] : []),
    ]
    if (
      changes.has('tag written') ||
      changes.has('tag deleted') ||
      withBinding.some((one) => !hierarchy.find(one)?.tags)
    )
      return undefined
    // Plans and exports may leave tags out, so only in hand-written files does none given mean none.
    return tags ?? (handWritten ? NO_TAGS : undefined)
  }

  /** Sources that say nothing of a resource or a permission cannot show that it is not granted. */
  unknownToSources({ permission, resource }: Question): Truth {
    if (!this.roles.knows(permission)) {
      const meant = this.roles.nearestPermission(permission)
      return `no role that podmint knows has the permission ${permission}; ${meant ? `did you mean ${meant}?` : '`podmint roles` fetches all of them'}`
    }
    if (this.facts.bindings.length === 0 && this.facts.formats.has('assets'))
      return 'the export holds no binding at all; add one with --content-type=iam-policy'
    return (
      resource.lineage.length === 0 &&
      'neither this resource nor anything above it is in the sources; list it, with its project as parent'
    )
  }
}

/** Undefined if a policy of any family may have a say. */
function familiesOf({ resource, inside, shorterNames }: Question): string[] | undefined {
  const family = familyOf(resource.name)
  if (family === ANY_FAMILY && inside) return undefined
  return [...new Set([family, ...shorterNames.map(familyOf), ANY_FAMILY])]
}
