// A plan lists what an expression refers to, but not its text, so `"${google_pubsub_topic.jobs.id}-dlq"` looks just
// like the plain reference. The reader takes both for the topic `jobs`. That holds only if nothing has a longer name
// such as `jobs-dlq`, since Google takes no binding on what does not exist.
import { type Removal, UNRESOLVED } from '../model/model.ts'
import { containersOf, isInBucket } from '../model/resource-names.ts'

export const MAY_ADD_TEXT =
  'the plan does not show whether text is added to the ID that it refers to; refer to an argument that you set, such as name'

export class FollowedNames {
  readonly #names: ReadonlySet<string>
  /** Of their last parts. Trying these few is quicker than comparing with each name. */
  readonly #lengths: readonly number[]
  readonly #extended: ReadonlySet<string>

  /** `known` has the name of each resource and role in any source. */
  constructor(followed: readonly string[], known: readonly string[]) {
    this.#names = new Set(followed)
    this.#lengths = [...new Set(followed.map((name) => name.length - name.lastIndexOf('/') - 1))]
    this.#extended = new Set(known.flatMap((name) => this.extendedBy(name)))
  }

  /** The followed names that added text would turn into this name, or into one that it lies in. */
  extendedBy(name: string): string[] {
    if (this.#names.size === 0) return []
    return [name, ...containersOf(name)].flatMap((whole) => {
      const parent = whole.slice(0, whole.lastIndexOf('/') + 1)
      const own = whole.slice(parent.length)
      // A bucket's ID is its bare name, so text may come before it too. Any other ID is a path.
      const starts = Array.from({ length: isInBucket(whole) ? own.length : 1 }, (_, at) => at)
      return starts
        .flatMap((start) => this.#lengths.map((length) => parent + own.slice(start, start + length)))
        .filter((shorter) => shorter !== whole && this.#names.has(shorter))
    })
  }

  /** A binding or a removal, in doubt if a source has a longer name that would fit as well. */
  doubted<T extends Pick<Removal, 'role' | 'followed' | 'doubt'>>(one: T): T {
    const extended = one.followed?.filter((name) => this.#extended.has(name)) ?? []
    if (extended.length === 0) return one
    const role = extended.includes(one.role ?? '') ? UNRESOLVED.role : one.role
    return { ...one, role, doubt: one.doubt ?? MAY_ADD_TEXT }
  }
}
