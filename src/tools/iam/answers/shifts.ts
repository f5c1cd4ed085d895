// For `--since`: what can change access though the bindings stay the same.
import { isDeepStrictEqual } from 'node:util'
import { groupBy } from '../../../base/core/group-by.ts'
import type { Facts } from '../engine/policy.ts'
import type { LocatedResource } from '../model/hierarchy.ts'
import { familyOf, isContainer } from '../model/resource-names.ts'
import { Fingerprints } from './fingerprints.ts'

export interface Shifts {
  /** The resources that lie elsewhere, or have other tags. */
  readonly moved: ReadonlySet<string>
  /** Those of them that did not just go along with their parent, by each thing that they lie in on either side. */
  readonly movedIn: ReadonlyMap<string, readonly string[]>
  /** Whether a deny rule may apply to a resource by where it lies or by its tags. */
  readonly hasDenyRules: boolean
  /** The families of the resources whose denials differ. */
  readonly denials: ReadonlySet<string>
  readonly prints: Fingerprints
  readonly time: number
}

export function shiftsBetween(before: Facts, after: Facts, time: number): Shifts {
  const placesOf = (name: string): LocatedResource[] =>
    [before, after].map(({ hierarchy }) => hierarchy.locate(name))
  const differ = ([one, other]: readonly unknown[]): boolean => !isDeepStrictEqual(one, other)
  const moved = Array.from(after.hierarchy.resources, ({ name }) => name).filter(
    (name) => before.hierarchy.find(name) && differ(placesOf(name).map(({ within, tags }) => [within, tags])),
  )
  const byItself = moved.filter(
    (name) =>
      isContainer(name) ||
      differ(
        [before, after].map(({ hierarchy }) => [
          hierarchy.find(name)?.parent?.name,
          hierarchy.find(name)?.tags,
        ]),
      ),
  )
  const movedIn = groupBy(byItself, (name) =>
    [...new Set(placesOf(name).flatMap(({ within }) => within))].filter((above) => above !== name),
  )
  const hasDenyRules = [...before.denials, ...after.denials].some(({ resource = '' }) =>
    isContainer(resource),
  )
  const prints = new Fingerprints(before, after)
  const sides = [before, after].map(({ denials }) => new Set(denials.map((one) => prints.ofDenial(one))))
  const hasSameGroups = isDeepStrictEqual(before.groups, after.groups)
  const changed = [...before.denials, ...after.denials]
    .filter((denial) => !hasSameGroups || !sides.every((rules) => rules.has(prints.ofDenial(denial))))
    .map(({ resource = '' }) => familyOf(resource))
  return { moved: new Set(moved), movedIn, hasDenyRules, denials: new Set(changed), prints, time }
}
