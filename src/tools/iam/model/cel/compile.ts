// The two dialects of CEL in a policy file. Loaded only for a file that holds an expression.
import {
  type CelEnv,
  type CelInput,
  type CelResult,
  CelScalar,
  celEnv,
  celFunc,
  celMethod,
  isCelError,
  isCelList,
  listType,
  parse,
  plan,
} from '@bufbuild/cel'
import { strings } from '@bufbuild/cel/ext'
import { Checker, type Variables } from './check.ts'
import { checkCost } from './cost.ts'
import { IAM_FUNCTIONS, celTimestamp } from './functions.ts'
import { messageOf } from '../../../../base/core/failure.ts'
import { Rejected } from '../model.ts'
import type { Attributes } from '../resource-types.ts'
import type { Truth } from '../truth.ts'

/** What an allow policy's condition is asked about. */
export interface AccessRequest {
  /** Milliseconds since 1970. */
  readonly time: number
  /** Undefined if podmint does not know which ones the resource's service supplies. */
  readonly attributes: Attributes | undefined
  /** Set if the request stands for every resource whose name starts so. */
  readonly namePrefix?: string | undefined
  /** Undefined if no source gives them. */
  readonly tags: ReadonlyMap<string, string> | undefined
  /** The URL of the caller's cluster, in a fixed pool. */
  readonly cluster?: string | undefined
}

/** `failed` is what Google would find too: such a binding grants nothing, and such a deny rule applies. */
export type ConditionResult = Truth | { readonly failed: string }

export interface Condition {
  readonly logicOperators: number
  readonly test: (request: AccessRequest) => ConditionResult
}

/** Gives plain values, or an Error. */
export type ClaimsExpression = (variables: Readonly<Record<string, unknown>>) => unknown

const MAX_LENGTH = 8192
const { BOOL, DYN, STRING } = CelScalar

// CEL functions cannot see the variables, and evaluation is synchronous.
let current: { tags: ReadonlyMap<string, string> | undefined; lacking?: string } = { tags: new Map() }

/** Fails the call, and notes that the failure is podmint's and not Google's. */
function lack(what: string): never {
  current.lacking = what
  throw new Error(what)
}

const currentTags = (): ReadonlyMap<string, string> =>
  current.tags ?? lack("no source gives the resource's tags")

function checked(text: string, form: RegExp, example: string): string {
  if (!form.test(text)) throw new Error(`expected the form ${example}`)
  return text
}

// A key in the wrong form would be on no resource, and so be true when negated.
const byName = (key: string): string =>
  checked(key, /^(?!tagKeys\/)[^/]+\/[^/]+$/, 'ORGANIZATION_OR_PROJECT/KEY')
const byId = (key: string): string => checked(key, /^tagKeys\/\d+$/, 'tagKeys/NUMBER')

/** Nothing pairs a key's name with its ID, so tags that are all given in the other form may include this one. */
function tagOf(key: string): string | undefined {
  const tags = currentTags()
  const isId = (one: string): boolean => one.startsWith('tagKeys/')
  if (tags.size > 0 && ![...tags.keys()].some((one) => isId(one) === isId(key)))
    lack(`it reads a tag by ${isId(key) ? 'ID' : 'name'}, and the policy gives none in that form`)
  return tags.get(key)
}

const tagFunctions = [
  celFunc('resource.hasTagKey', [STRING], BOOL, (key) => tagOf(byName(key)) !== undefined),
  celFunc('resource.hasTagKeyId', [STRING], BOOL, (key) => tagOf(byId(key)) !== undefined),
  celFunc('resource.matchTag', [STRING, STRING], BOOL, (key, value) => tagOf(byName(key)) === value),
  celFunc(
    'resource.matchTagId',
    [STRING, STRING],
    BOOL,
    (key, value) => tagOf(byId(key)) === checked(value, /^tagValues\/\d+$/, 'tagValues/NUMBER'),
  ),
]

const notSupplied = (): never => lack('it calls a function whose input podmint does not have')

// An exported policy may use these, so they load.
const foreignFunctions = [
  celFunc('api.getAttribute', [STRING, DYN], DYN, notSupplied),
  celFunc('compute.isForwardingRuleCreationOperation', [], BOOL, notSupplied),
  celFunc('compute.matchLoadBalancingSchemes', [DYN], BOOL, notSupplied),
  celMethod('hasOnly', listType(DYN), [DYN], BOOL, notSupplied),
]

const CONDITION_ENV = celEnv({ funcs: [...IAM_FUNCTIONS, ...tagFunctions, ...foreignFunctions] })
const CONDITION_NAMES: Variables = new Map(
  Object.entries({
    'request.time': 'google.protobuf.Timestamp',
    'resource.name': 'string',
    'resource.type': 'string',
    'resource.service': 'string',
    'request.host': 'string',
    'request.path': 'string',
    'request.auth.access_levels': 'list<string>',
    'request.auth.claims.google.providerId': 'string',
    'destination.ip': 'string',
    'destination.port': 'int',
  }),
)
const CLAIMS_ENV = celEnv({ funcs: [...strings, ...IAM_FUNCTIONS] })

function compile(
  env: CelEnv,
  names: Variables,
  text: string,
  types: readonly string[],
): { checker: Checker; run: (variables: Record<string, CelInput>) => CelResult } {
  if (text.length > MAX_LENGTH) throw new Error(`expected at most ${MAX_LENGTH} characters`)
  let parsed
  try {
    parsed = parse(text)
  } catch (error) {
    throw new Rejected(messageOf(error))
  }
  const checker = new Checker(env, names)
  checker.expect(parsed.expr, types)
  checkCost(parsed.expr)
  return { checker, run: plan(env, parsed) }
}

const NAME_TEST = /resource\.name\s*(?:\.startsWith\(|[=!]=)\s*(["'])([^"'\\]*)\1(?=\s*(?:[)&|]|$))/g

/** Whether the expression treats all names with a prefix alike: it compares names only with texts that part from it. */
function treatsAlike(text: string, prefix: string): boolean {
  const literals = Array.from(text.matchAll(NAME_TEST), ([, , literal = '']) => literal)
  const hasOtherUse = literals.length < text.split(/resource\s*\.\s*name/).length - 1
  return !hasOtherUse && literals.every((literal) => literal === prefix || !literal.startsWith(prefix))
}

/** Throws an Error that names the fault. */
export function compileCondition(text: string): Condition {
  // The checker tries calls whose arguments are all literals.
  current = { tags: new Map() }
  const { checker, run } = compile(CONDITION_ENV, CONDITION_NAMES, text, ['bool'])

  function test({ time, attributes, namePrefix, tags, cluster }: AccessRequest): ConditionResult {
    const { type, service, name, disputed } = attributes ?? {}
    const varies = name !== undefined && namePrefix !== undefined && !treatsAlike(text, namePrefix)
    const ofResource = Object.entries({ type, service, name: varies ? undefined : name })
    const given = {
      'request.time': celTimestamp(time),
      'request.auth.claims.google.providerId': cluster,
      ...Object.fromEntries(ofResource.map(([key, value]) => [`resource.${key}`, value])),
      // Only has() reads this, and Google does not say what that gives where an attribute is missing.
      resource: name === undefined || varies ? undefined : new Map(ofResource),
    }
    if (checker.reads.has('resource') && given.resource === undefined)
      return 'has() may be false for this resource'
    const evaluate = (leftOut: readonly string[]): ConditionResult => {
      const entries = Object.entries(given).filter(([key, value]) => value && !leftOut.includes(key))
      const variables = Object.fromEntries(entries) as Record<string, CelInput>
      current = { tags }
      const result = run(variables)
      if (typeof result === 'boolean') return result
      const missing = [...checker.reads].filter((read) => !(read in variables))
      if (varies && missing.includes('resource.name')) return 'it may hold for only some of these resources'
      const unknown = missing.find((read) => attributes === undefined || !read.startsWith('resource.'))
      if (unknown !== undefined) return `podmint does not have ${unknown}`
      if (current.lacking !== undefined) return current.lacking
      if (missing.length > 0) return { failed: `${missing[0]} is not available for this resource` }
      return { failed: isCelError(result) ? result.message : 'it gives neither true nor false' }
    }
    const result = evaluate([])
    if (!disputed || result !== true || evaluate(['resource.type', 'resource.service']) === true)
      return result
    return "Google's manual is at odds on whether this service gives a resource's type"
  }
  return { logicOperators: checker.logicOperators, test }
}

/** For attribute mappings and conditions. Throws an Error that names the fault. */
export function compileOverClaims(
  text: string,
  variables: readonly string[],
  types: readonly string[],
): ClaimsExpression {
  const { run } = compile(CLAIMS_ENV, new Map(variables.map((name) => [name, 'dyn'])), text, types)
  return (values) => {
    const result = run(values as Record<string, CelInput>)
    return isCelList(result) ? [...result] : result
  }
}
