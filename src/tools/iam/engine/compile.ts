import { messageOf, quotable } from '../../../base/core/failure.ts'
import type { Binding } from '../model/bindings.ts'
import type { Condition, compileCondition } from '../model/cel/compile.ts'
import { type Member, parseMember } from '../model/members.ts'
import { type DeclaredBinding, type DeclaredDenial, Rejected, UNRESOLVED, faultAt } from '../model/model.ts'
import { type Denial, plainPermission } from './denials.ts'
import { type Placement, faultOfDenial, faultsOfBinding, isEveryone } from './rejections.ts'

type Declared = DeclaredBinding | DeclaredDenial

const NEVER_PUBLIC = 'the bucket has public access prevention'
// Google's limit.
const MAX_LOGIC_OPERATORS = 12

/** Parses members and conditions, each distinct text once, and refuses what Google would, from whatever source. */
export class Compiler {
  readonly warnings: string[] = []
  readonly #members = new Map<string, Member | Error>()
  readonly #conditions = new Map<string, Condition | Error>()
  readonly #placement: Placement
  readonly #compile: typeof compileCondition | undefined

  /** `compile` is needed only if there is a condition. */
  constructor(placement: Placement, compile: typeof compileCondition | undefined) {
    this.#placement = placement
    this.#compile = compile
  }

  bindings(declared: DeclaredBinding): Binding[] {
    const { resource, members, planned, sensitive = false, doubt } = declared
    for (const [key, why] of Object.entries(faultsOfBinding(declared, this.#placement)))
      if (why) this.#complain(declared, [key], new Rejected(why))
    const withdrawn = planned === 'deleted' ? 'the plan deletes this binding' : undefined
    const common = {
      ...declared,
      condition: this.#conditionOf(declared),
      sensitive,
      doubt,
      withdrawn,
    }
    return this.#membersOf(declared, members).map((member, at) => ({
      original: members[at],
      ...common,
      member,
      ...(isEveryone(member.text) && this.#placement.isNeverPublic(resource) && { withdrawn: NEVER_PUBLIC }),
    }))
  }

  denial(declared: DeclaredDenial): Denial {
    const fault = faultOfDenial(declared)
    if (fault) this.#complain(declared, ['rules'], new Rejected(`in a deny rule ${fault}`))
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

function remembered<T>(known: Map<string, T | Error>, text: string, parse: (text: string) => T): T | Error {
  try {
    if (!known.has(text)) known.set(text, parse(text))
  } catch (error) {
    known.set(text, error instanceof Error ? error : new Error(messageOf(error)))
  }
  return known.get(text) as T | Error
}
