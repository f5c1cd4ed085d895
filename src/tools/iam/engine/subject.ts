// Which members select a principal.
import type { Binding } from '../model/bindings.ts'
import type { Hierarchy } from '../model/hierarchy.ts'
import { ACCOUNTS_IN, BASIC_ROLE_HOLDERS, type Member, membersOf } from '../model/members.ts'
import { UNRESOLVED, type UnreadChange } from '../model/model.ts'
import { NOT_GIVEN, type Principal } from '../model/principal.ts'
import { accountName } from '../model/resource-names.ts'
import { type Truth, all, any } from '../model/truth.ts'
import { FEDERATED, IN_FIXED_POOL } from './denials.ts'

/** The parts of a real project's cluster that nobody gave, so that podmint's defaults stand in for them. */
export interface StandIns {
  readonly projectNumber?: boolean
  readonly cluster?: boolean
}

interface Surroundings {
  readonly hierarchy: Hierarchy
  readonly groups: ReadonlyMap<string, readonly string[]>
  readonly changes: ReadonlySet<UnreadChange>
  readonly standIns: StandIns
}

const withoutNumber = (text: string): string => text.replace(/(?<=\/projects\/)\d+/, '')

/** The keys that a binding to this member is filed under: its text, and what it has in common with others. */
export const keysOf = ({ text, kind, namespace, name }: Member): string[] => [
  withoutNumber(text),
  ...(name ? [`~name ${name}`] : []),
  ...(namespace ? [`~namespace ${namespace}`] : []),
  `~kind ${kind}`,
]

/** A principal, or a caller without a token, as a policy sees it. */
export class Subject {
  /** Every member that selects it by what it is. The first one names it alone. */
  readonly members: readonly [string, ...string[]]
  /** Where to look for all the bindings that might select it. */
  readonly keys: readonly string[]
  /** The URL of its cluster, if it is in a fixed pool and that is known. */
  readonly cluster: string | undefined
  readonly #principal: Principal | undefined
  readonly #surroundings: Surroundings
  readonly #containerBindings: (keys: readonly string[]) => Iterable<Binding>

  constructor(
    principal: Principal | undefined,
    surroundings: Surroundings,
    containerBindings: (keys: readonly string[]) => Iterable<Binding>,
  ) {
    this.#principal = principal
    this.#surroundings = surroundings
    this.#containerBindings = containerBindings
    this.members = membersOf(principal)
    const inCluster = principal?.kind === 'cluster'
    this.cluster = inCluster && !surroundings.standIns.cluster ? principal.cluster : undefined
    const kinds = [
      'indirect',
      principal?.kind === 'google' && 'group',
      inCluster && this.cluster === undefined && 'cluster',
      this.members.some((text) => text.includes(NOT_GIVEN)) && (inCluster ? 'uid' : 'mapped'),
    ]
    this.keys = [...this.members.map(withoutNumber), ...kinds.filter(Boolean).map((kind) => `~kind ${kind}`)]
  }

  isSelectedBy(member: Member): Truth {
    const { text, kind, pool } = member
    const principal = this.#principal
    const { groups, changes, standIns } = this.#surroundings
    if (kind === 'indirect') return this.#isSelectedIndirectly(text)
    if (this.members.includes(text)) return true
    if (principal === undefined || principal.kind === 'google') {
      if (kind !== 'group' || principal === undefined) return false
      const unlisted =
        'no source says who is in this group; list its service accounts under "groups" in a policy file'
      const isListed = groups.get(text.slice('group:'.length))?.includes(principal.email)
      if (isListed === undefined) return unlisted
      return changes.has(isListed ? 'membership deleted' : 'membership written')
        ? 'a plan changes who is in some group'
        : isListed
    }
    if (pool !== principal.pool.id) return false
    if (kind === 'cluster' && this.cluster === undefined) return 'give --cluster-name and --cluster-location'
    const spelt = standIns.projectNumber ? withoutNumber : String
    for (const own of this.members) {
      if (spelt(own) === spelt(text)) return "it depends on the project's number; give --project-number"
      // The caller's UID or pod is not always given, and the member may name the very one.
      const [known = '', rest] = spelt(own).split(NOT_GIVEN)
      if (rest !== undefined && spelt(text).startsWith(known))
        return kind === 'uid' ? 'granted by UID; give --uid' : "it depends on the caller's pod, node or UID"
    }
    return false
  }

  #isSelectedIndirectly(text: string): Truth {
    const { hierarchy } = this.#surroundings
    const principal = this.#principal
    const [, basicRole, project] = BASIC_ROLE_HOLDERS.exec(text) ?? []
    if (basicRole !== undefined)
      return this.#holdsBasicRole(`roles/${basicRole.toLowerCase()}`, `projects/${project}`)
    const container = ACCOUNTS_IN.exec(text)?.[1]
    if (container !== undefined && principal?.kind === 'google')
      return hierarchy.covers(hierarchy.nameOf(container), hierarchy.locate(accountName(principal.email)))
    if (text === FEDERATED.text) return principal !== undefined && principal.kind !== 'google'
    if (text === IN_FIXED_POOL.text) return principal?.kind === 'cluster'
    const narrower =
      principal &&
      (principal.kind === 'google' ? UNRESOLVED.googleAccount : UNRESOLVED.poolMember(principal.pool.id))
    return (
      (text === UNRESOLVED.member || text === narrower) &&
      'the sources do not show its member in a form that podmint reads'
    )
  }

  #holdsBasicRole(basicRole: string, name: string): Truth {
    const { hierarchy } = this.#surroundings
    const project = hierarchy.locate(name)
    return any(
      Array.from(this.#containerBindings(this.keys), ({ role, resource, member, doubt, withdrawn }) => {
        const isRole = role === basicRole || (role === UNRESOLVED.role && 'the sources do not show a role')
        if (isRole === false || withdrawn !== undefined || BASIC_ROLE_HOLDERS.test(member.text)) return false
        return all(isRole, hierarchy.covers(resource, project), doubt ?? true, this.isSelectedBy(member))
      }),
    )
  }
}
