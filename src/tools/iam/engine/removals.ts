// What applying a plan does to the bindings that it does not itself declare.
import { groupBy } from '../../../base/core/group-by.ts'
import type { Binding } from '../model/bindings.ts'
import type { Hierarchy } from '../model/hierarchy.ts'
import { type Citation, type ConditionText, type Removal, UNRESOLVED } from '../model/model.ts'
import { ANY_FAMILY, containersOf, familyOf, isUnresolvedName } from '../model/resource-names.ts'
import { type Truth, all, isDoubt } from '../model/truth.ts'
import type { FollowedNames } from './followed-names.ts'

type Grant = Pick<Binding, 'resource' | 'role'> &
  Partial<Pick<Binding, 'service' | 'condition' | 'planned' | 'presumed' | 'from'>>

interface Names {
  readonly hierarchy: Hierarchy
  readonly followedNames: FollowedNames
}

const UNSURE = 'the plan does not show enough to tell'

const conditionKey = (condition: ConditionText | null | undefined): string =>
  condition?.expression === UNRESOLVED.condition
    ? UNRESOLVED.condition
    : JSON.stringify([condition?.title ?? '', condition?.expression])
const grantKey = ({ resource, role, condition }: Grant, member: string): string =>
  `${resource} ${role} ${conditionKey(condition)} ${member}`

const isStandIn = (part: string | undefined): boolean => part?.startsWith('(') ?? false
const matches = (part: string | undefined, theirs: string): Truth =>
  part === undefined || (isStandIn(part) || isStandIn(theirs) ? UNSURE : part === theirs)

export class Removals {
  readonly #byKey: ReadonlyMap<string, readonly Removal[]>
  /** What each resource of a plan declares itself, and so does not remove. */
  readonly #declared = new Map<Citation, Set<string>>()
  readonly #names: Names

  constructor(declared: readonly Removal[], bindings: readonly Binding[], names: Names) {
    const deletions = bindings
      .filter(({ planned }) => planned === 'deleted')
      .map((one): Removal => ({
        ...one,
        how: 'deletes',
        member: one.member.text,
        condition: one.condition ?? null,
      }))
    const removals = [...declared, ...deletions]
    const known = (part = ''): string => (isStandIn(part) ? '' : part)
    this.#byKey = groupBy(removals, ({ resource = '', role, member }) => [
      `${familyOf(resource)} ${known(role)} ${known(member)}`,
    ])
    for (const { from } of removals) this.#declared.set(from, new Set())
    for (const binding of bindings)
      if (binding.planned !== 'deleted')
        this.#declared.get(binding.from)?.add(grantKey(binding, binding.member.text))
    this.#names = names
  }

  /** Those that take this grant away or might, the sure ones first. */
  of(grant: Grant, member: string): { removal: Removal; truth: Truth }[] {
    if (this.#byKey.size === 0) return []
    const shorter = this.#names.followedNames.extendedBy(grant.resource)
    const keys = [...[grant.resource, ...shorter].map(familyOf), ANY_FAMILY].flatMap((family) =>
      [grant.role, ''].flatMap((role) => [`${family} ${role} ${member}`, `${family} ${role} `]),
    )
    return [...new Set(keys)]
      .flatMap((key) => this.#byKey.get(key) ?? [])
      .map((removal) => ({ removal, truth: this.#removes(removal, grant, member, shorter) }))
      .filter(({ truth }) => truth !== false)
      .sort((one, other) => Number(isDoubt(one.truth)) - Number(isDoubt(other.truth)))
  }

  /**
   * Marks the bindings that the plan removes, and gives warnings. One from an export or a state is simply withdrawn.
   *
   * One that the plan also wants is in doubt. Say `a` is a `_member` for Ann, and `b` a `_binding` of the same role
   * for Bob alone. Applying `b` removes Ann, the next apply restores her, and the one after removes her again.
   * Likewise a replaced bucket loses its unchanged `_member` until the next apply.
   */
  applyTo(bindings: readonly Binding[]): string[] {
    const warnings = new Set<string>()
    for (const binding of bindings) {
      const [first] = binding.planned === 'deleted' ? [] : this.of(binding, binding.member.text)
      if (first === undefined) continue
      const { from, how } = first.removal
      if (first.truth !== true) binding.doubt ??= `${from.where} may remove this binding: ${first.truth}`
      else if (binding.planned === undefined) binding.withdrawn = `${from.where} removes this binding`
      else {
        binding.doubt ??=
          how === 'recreates'
            ? `${from.where} is destroyed or replaced, which drops this binding until the next apply`
            : `${from.where} removes what this grants, so access depends on which is applied last`
        warnings.add(`${binding.from.where}: ${binding.doubt}`)
      }
    }
    return [...warnings]
  }

  /** `shorter` has the followed names that added text would turn into the grant's resource. */
  #removes(removal: Removal, grant: Grant, member: string, shorter: readonly string[]): Truth {
    const { how, resource, role, condition, doubt, from } = removal
    if (removal.service && grant.service && removal.service !== grant.service) return false
    if (removal.only && removal.only !== (grant.planned ?? 'unplanned')) return false
    if (how === 'owned' && grant.from && !grant.presumed) return false
    if (from === grant.from || (how === 'recreates' && grant.planned === 'written')) return false
    if (this.#declared.get(from)?.has(grantKey({ ...grant, resource: resource ?? grant.resource }, member)))
      return false
    const places = [grant.resource, ...(how === 'recreates' ? containersOf(grant.resource) : [])]
    const isThere = resource === undefined || (places.includes(resource) && !isUnresolvedName(resource))
    const mayBeThere = (name: string): boolean =>
      places.some((place) => this.#names.hierarchy.couldBeSame(name, place)) ||
      shorter.some((one) => removal.followed?.includes(one))
    return all(
      isThere || (mayBeThere(resource) && UNSURE),
      matches(role, grant.role),
      matches(removal.member, member),
      condition === undefined || matches(conditionKey(condition), conditionKey(grant.condition)),
      doubt ?? true,
    )
  }
}
