import { messageOf, quotable } from '../../../base/core/failure.ts'
import { groupBy } from '../../../base/core/group-by.ts'
import type { Binding } from '../model/bindings.ts'
import type { Condition, compileCondition } from '../model/cel/compile.ts'
import type { Hierarchy } from '../model/hierarchy.ts'
import { type Member, parseMember } from '../model/members.ts'
import { type DeclaredBinding, type DeclaredDenial, Rejected, UNRESOLVED, faultAt } from '../model/model.ts'
import { isInBucket, isUnresolvedName } from '../model/resource-names.ts'
import { BASIC_ROLES, isRoleName } from '../model/roles.ts'
import { type Denial, plainPermission } from './denials.ts'

type Declared = DeclaredBinding | DeclaredDenial

// Google's limits.
const MAX_LOGIC_OPERATORS = 12
const MAX_MEMBERS = 1500

const NEVER_PUBLIC = 'the bucket has public access prevention'

const isEveryone = (member: string): boolean => member === 'allUsers' || member === 'allAuthenticatedUsers'

/** What the sources tell of a binding's resource. */
interface Placement {
  /** True for a bucket without uniform access. */
  readonly hasAcls: boolean
  readonly isNeverPublic: boolean
  readonly misplaced: string | undefined
}

/** Why Google takes no binding of this role on this resource. */
export function misplacedRole({ role, resource }: DeclaredBinding, hierarchy: Hierarchy): string | undefined {
  if (isUnresolvedName(resource)) return undefined
  if (role.startsWith('roles/storage.legacy') && !isInBucket(resource)) return `${role} is only for buckets`
  if (BASIC_ROLES.includes(role) && isInBucket(resource)) return `Google takes no ${role} on a bucket`
  const owner = /^(.+)\/roles\//.exec(role)?.[1]
  if (owner === undefined || hierarchy.covers(hierarchy.spell(owner), hierarchy.locate(resource)) !== false)
    return undefined
  return `${role} can be granted only in ${owner}`
}

/** Parses members and conditions, each distinct text once, and refuses what Google would, from whatever source. */
export class Compiler {
  readonly warnings: string[] = []
  readonly #members = new Map<string, Member | Error>()
  readonly #conditions = new Map<string, Condition | Error>()
  readonly #compile: typeof compileCondition | undefined

  /** `compile` is needed only if there is a condition. */
  constructor(compile: typeof compileCondition | undefined) {
    this.#compile = compile
  }

  bindings(declared: DeclaredBinding, { hasAcls, isNeverPublic, misplaced }: Placement): Binding[] {
    const { role, members, planned, sensitive = false, doubt } = declared
    const everyone = members.find(isEveryone)
    const unconditional = BASIC_ROLES.includes(role)
      ? role
      : (everyone ?? (hasAcls && 'a bucket without uniform access'))
    if (declared.condition && unconditional)
      this.#complain(declared, ['condition'], new Rejected(`Google takes no condition on ${unconditional}`))
    if (role !== UNRESOLVED.role && !isRoleName(role))
      this.#complain(declared, ['role'], new Rejected(`malformed role "${role}": expected roles/NAME`))
    if (misplaced) this.#complain(declared, ['role'], new Rejected(misplaced))
    if (everyone && isNeverPublic && planned === 'written')
      this.#complain(declared, ['members'], new Rejected(`Google takes no ${everyone}: ${NEVER_PUBLIC}`))
    const withdrawn = planned === 'deleted' ? 'the plan deletes this binding' : undefined
    const common = {
      original: members,
      ...declared,
      condition: this.#conditionOf(declared),
      sensitive,
      doubt,
      withdrawn,
    }
    return this.#membersOf(declared, members).map((member) => ({
      ...common,
      member,
      ...(isNeverPublic && isEveryone(member.text) && { withdrawn: NEVER_PUBLIC }),
    }))
  }

  denial(declared: DeclaredDenial): Denial {
    const { misspelt, permissions, exceptPermissions, condition } = declared
    const reject = (why: string): void =>
      this.#complain(declared, ['rules'], new Rejected(`in a deny rule ${why}`))
    if (misspelt) reject(`a principal starts with principal:// or principalSet://, unlike ${misspelt}`)
    const plain = [...permissions, ...exceptPermissions].find((one) => /^\w+\.[^/]+$/.test(one))
    if (plain) reject(`a permission has the form storage.googleapis.com/objects.get, unlike ${plain}`)
    const code = condition?.expression.replace(/"[^"]*"|'[^']*'|\/\/.*/g, '') ?? ''
    if (/\b(?:request|api)\.|\bresource\.(?:name|type|service)\b/.test(code))
      reject('a condition can read only tags')
    return {
      original: [declared.members, declared.exceptMembers],
      ...declared,
      members: this.#membersOf(declared, declared.members),
      exceptMembers: this.#membersOf(declared, declared.exceptMembers),
      condition: this.#conditionOf(declared),
      permissions: declared.permissions.map(plainPermission),
      exceptPermissions: declared.exceptPermissions.map(plainPermission),
      why: 'a deny rule',
    }
  }

  /** Refuses the source, unless Google has accepted this or may do so. Then it only warns. */
  #complain(declared: Declared, path: PropertyKey[], error: Error, prefix = ''): void {
    const { handWritten, planned, sensitive, from } = declared
    const problem = sensitive ? `its ${String(path[0])} cannot be read` : prefix + error.message
    if (handWritten || (planned === 'written' && error instanceof Rejected))
      throw faultAt(from.at(...path), problem)
    this.warnings.push(`${from.at(...path).where}: ${quotable(problem)}`)
  }

  #membersOf(declared: Declared, texts: readonly string[]): Member[] {
    return texts.map((text, index) => {
      if (text.startsWith('(') && !declared.handWritten) return { text, kind: 'indirect' }
      const member = remembered(this.#members, text, parseMember)
      if (!(member instanceof Error)) return member
      this.#complain(declared, ['members', index], member, `malformed member "${text.slice(0, 250)}": `)
      return { text: UNRESOLVED.member, kind: 'indirect' }
    })
  }

  #conditionOf(declared: Declared): Binding['condition'] {
    const { condition, sensitive } = declared
    if (condition === undefined) return undefined
    const { title, expression } = condition
    if (expression === UNRESOLVED.condition)
      return { title, expression, test: () => 'it is known only after apply' }
    const compiled = remembered(this.#conditions, expression, this.#compile as typeof compileCondition)
    if (compiled instanceof Error) {
      this.#complain(declared, ['condition', 'expression'], compiled, 'malformed expression: ')
      return {
        title,
        expression,
        test: () => (sensitive ? 'podmint cannot read it' : quotable(compiled.message)),
      }
    }
    if (compiled.logicOperators > MAX_LOGIC_OPERATORS) {
      const why = `Google takes at most ${MAX_LOGIC_OPERATORS} logic operators in one condition`
      this.#complain(declared, ['condition', 'expression'], new Rejected(why))
    }
    return { title, expression, test: compiled.test }
  }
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

function remembered<T>(known: Map<string, T | Error>, text: string, parse: (text: string) => T): T | Error {
  try {
    if (!known.has(text)) known.set(text, parse(text))
  } catch (error) {
    known.set(text, error instanceof Error ? error : new Error(messageOf(error)))
  }
  return known.get(text) as T | Error
}
