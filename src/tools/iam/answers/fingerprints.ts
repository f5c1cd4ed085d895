// For `--since`: texts that are equal for two things, one on each side, only if they are sure to do the same.
// What is in doubt on both sides has not changed if the sources hold the same for it. If they hide it, it may have.
import type { Denial } from '../engine/denials.ts'
import type { Facts } from '../engine/policy.ts'
import type { Binding } from '../model/bindings.ts'
import type { Member } from '../model/members.ts'
import { HIDDEN, UNRESOLVED, type Unread, isUnresolvedPart } from '../model/model.ts'
import { isPermission } from '../model/permission.ts'
import { isFolderOrOrganization, isUnresolvedName } from '../model/resource-names.ts'
import type { Access, Acting } from './access.ts'

type Rule = Pick<Denial, 'condition' | 'original'>

const hasStandIn = ({ condition }: Rule, members: readonly Member[]): boolean =>
  members.some(({ text }) => isUnresolvedPart(text)) || condition?.expression === UNRESOLVED.condition

const isUnresolved = (binding: Binding): boolean =>
  isUnresolvedName(binding.resource) ||
  binding.role === UNRESOLVED.role ||
  hasStandIn(binding, [binding.member])

export const readsTags = ({ condition }: Rule): boolean =>
  /\.(?:match|has)Tag/.test(condition?.expression ?? '')

export class Fingerprints {
  /** The kinds of unread thing that may differ between the two sides. */
  readonly #changed = new Set<Unread['kind']>()
  /** Whether a group may have a member on the first side that it lacks on the second. */
  readonly #mayLeaveGroup: boolean
  #count = 0

  /** For what is had on one side and may be missing on the other. */
  constructor(one: Facts, other: Facts) {
    const [ours = [], theirs = []] = [one, other].map(({ unread }) =>
      unread
        .filter(({ planned }) => planned !== 'deleted')
        .map((its) => ({ kind: its.kind, text: this.#original(its) })),
    )
    const missing = (from: typeof ours, to: typeof ours): Unread['kind'][] => {
      const texts = new Set(to.map(({ text }) => text))
      return from.flatMap(({ kind, text }) => (texts.has(text) ? [] : kind))
    }
    const gone = missing(ours, theirs)
    for (const kind of [...gone, ...missing(theirs, ours)]) this.#changed.add(kind)
    this.#mayLeaveGroup = gone.includes('membership')
  }

  ofBinding(binding: Binding): string {
    const { resource, service, role, member, condition, doubt } = binding
    if (this.#changed.has('parent') && isFolderOrOrganization(resource)) return this.#unique()
    if (this.#mayLeaveGroup && member.kind === 'group') return this.#unique()
    const needsOriginal = isUnresolved(binding) || doubt !== undefined
    return JSON.stringify([
      resource,
      service,
      role,
      this.#ofRule(binding, [member], needsOriginal),
      condition?.expression,
    ])
  }

  ofDenial(denial: Denial): string {
    const { resource, members, exceptMembers, permissions, exceptPermissions, condition, doubt } = denial
    const everyone = [...members, ...exceptMembers]
    if (this.#changed.has('membership') && everyone.some(({ kind }) => kind === 'group'))
      return this.#unique()
    const rule = this.#ofRule(denial, everyone, doubt !== undefined || hasStandIn(denial, everyone))
    return JSON.stringify([
      resource,
      members.length,
      permissions,
      exceptPermissions,
      condition?.expression,
      doubt,
      rule,
    ])
  }

  /** Of whatever leaves it in doubt whether the pods get a token, now or later. Empty if nothing does. */
  ofToken(
    { policy, provider, doubt }: Access,
    { token, federated, isLinkHidden }: Acting,
    time: number,
  ): string {
    if (doubt !== undefined || isLinkHidden) return this.#unique()
    if (token.outcome !== 'unknown') return token.binding?.condition?.expression ?? ''
    const question = isPermission(token.permission) && policy.question(token.permission, token.resource, time)
    const { grants = [], denials = [] } = question && federated ? policy.decide(federated, question) : {}
    return JSON.stringify([
      provider.admissionRules,
      grants.map(({ binding }) => this.ofBinding(binding)).sort(),
      denials.map(({ denial }) => this.ofDenial(denial)).sort(),
    ])
  }

  /** Whether its role and its condition mean on the other side what they mean on its own. */
  isComparable(binding: Binding): boolean {
    return !isUnresolved(binding) && !this.#readsChangedTags(binding)
  }

  #ofRule(rule: Rule, members: readonly Member[], needsOriginal: boolean): string[] {
    if (this.#readsChangedTags(rule)) return [this.#unique()]
    return [...members.map(({ text }) => text), needsOriginal ? this.#original(rule) : '']
  }

  #readsChangedTags(rule: Rule): boolean {
    return this.#changed.has('tag') && readsTags(rule)
  }

  #original({ original }: Pick<Rule, 'original'>): string {
    return original === HIDDEN ? this.#unique() : JSON.stringify([original])
  }

  #unique(): string {
    return `#${this.#count++}`
  }
}
