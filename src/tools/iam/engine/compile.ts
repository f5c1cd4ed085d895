import { messageOf, quotable } from '../../../base/core/failure.ts'
import { groupBy } from '../../../base/core/group-by.ts'
import type { Binding } from '../model/bindings.ts'
import type { Condition, compileCondition } from '../model/cel/compile.ts'
import { type Member, parseMember } from '../model/members.ts'
import { type DeclaredBinding, type DeclaredDenial, Rejected, UNRESOLVED, faultAt } from '../model/model.ts'
import { isUnresolvedName } from '../model/resource-names.ts'
import { BASIC_ROLES, isRoleName } from '../model/roles.ts'
import { type Denial, plainPermission } from './denials.ts'

type Declared = DeclaredBinding | DeclaredDenial

// Google's limits.
const MAX_LOGIC_OPERATORS = 12
const MAX_MEMBERS = 1500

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

  /** `hasAcls` is true for a bucket without uniform access. */
  bindings(declared: DeclaredBinding, hasAcls: boolean): Binding[] {
    const { role, members, planned, sensitive = false, doubt } = declared
    const everyone = members.find((member) => member === 'allUsers' || member === 'allAuthenticatedUsers')
    const unconditional = BASIC_ROLES.includes(role)
      ? role
      : (everyone ?? (hasAcls && 'a bucket without uniform access'))
    if (declared.condition && unconditional)
      this.#complain(declared, ['condition'], new Rejected(`Google takes no condition on ${unconditional}`))
    if (role !== UNRESOLVED.role && !isRoleName(role))
      this.#complain(declared, ['role'], new Rejected(`malformed role "${role}": expected roles/NAME`))
    const withdrawn = planned === 'deleted' ? 'the plan deletes this binding' : undefined
    const common = {
      original: members,
      ...declared,
      condition: this.#conditionOf(declared),
      sensitive,
      doubt,
      withdrawn,
    }
    return this.#membersOf(declared, members).map((member) => ({ ...common, member }))
  }

  denial(declared: DeclaredDenial): Denial {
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
