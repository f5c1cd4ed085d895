// The output of `terraform show -json`, for a plan or a state, as one flat list of resource instances.
import * as z from 'zod'
import { Failure } from '../../../../base/core/failure.ts'
import { type Citation, type DeclaredBinding, cite } from '../../model/model.ts'

const fields = z.custom<Readonly<Record<string, unknown>>>(
  (value) => typeof value === 'object' && value !== null,
)
const index = z.union([z.string(), z.number()]).optional()
const identity = { address: z.string(), mode: z.string(), type: z.string(), name: z.string(), index }

const stateModule = z.object({
  address: z.string().optional(),
  resources: z
    .array(
      z.object({
        ...identity,
        values: fields.nullish(),
        sensitive_values: z.unknown().optional(),
        deposed_key: z.string().optional(),
      }),
    )
    .default([]),
  get child_modules() {
    return z.array(stateModule).optional()
  },
})
const state = z.object({ values: z.object({ root_module: stateModule }).optional() })

const repeatable = { expressions: fields.default({}), for_each_expression: z.unknown().optional() }
const configModule = z.object({
  resources: z
    .array(z.object({ address: z.string(), provider_config_key: z.string().default(''), ...repeatable }))
    .default([]),
  outputs: z.record(z.string(), z.object({ expression: z.unknown().optional() })).default({}),
  get module_calls() {
    return z.record(z.string(), z.object({ ...repeatable, module: configModule.optional() })).optional()
  },
})

const change = z.object({
  actions: z.array(z.string()),
  before: fields.nullish(),
  after: fields.nullish(),
  after_unknown: z.unknown().optional(),
  before_sensitive: z.unknown().optional(),
  after_sensitive: z.unknown().optional(),
  importing: z.unknown().optional(),
})

const shown = state.extend({
  format_version: z.string(),
  errored: z.boolean().optional(),
  deferred_changes: z.array(z.unknown()).default([]),
  prior_state: state.optional(),
  relevant_attributes: z
    .array(z.object({ resource: z.string(), attribute: z.array(z.unknown()) }))
    .default([]),
  resource_changes: z
    .array(
      z.object({
        ...identity,
        module_address: z.string().optional(),
        deposed: z.string().optional(),
        change,
      }),
    )
    .default([]),
  configuration: z
    .object({
      provider_config: z.record(z.string(), z.object({ expressions: fields.default({}) })).default({}),
      root_module: configModule.optional(),
    })
    .optional(),
})

type ModuleConfig = z.infer<typeof configModule>
export type InstanceKey = string | number | undefined

/** A resource instance or a module instance: what the expressions of one block are evaluated for. */
export interface Block {
  /** The module that the block is written in. Undefined for the root module, which no block calls. */
  readonly within: ModuleInstance | undefined
  /** Undefined in a state, and for a block that has been taken out of the configuration. */
  readonly config:
    | { readonly expressions: Readonly<Record<string, unknown>>; readonly for_each_expression?: unknown }
    | undefined
}

export interface ModuleInstance extends Block {
  readonly body: ModuleConfig | undefined
  /** By the address that an expression in this module would use, such as `google_x.a` or `module.b`; then by key. */
  readonly resources: Map<string, Map<InstanceKey, Instance>>
  readonly modules: Map<string, Map<InstanceKey, ModuleInstance>>
}

export interface Instance extends Block {
  readonly within: ModuleInstance
  readonly type: string
  readonly isData: boolean
  readonly providerKey: string
  readonly values: Readonly<Record<string, unknown>>
  /** Its values before the plan, if it had any. */
  readonly before?: Readonly<Record<string, unknown>> | null | undefined
  /** These two mirror `values`, with `true` for each part that is so. */
  readonly unknown: unknown
  readonly sensitive: unknown
  /** `deleted` is also the old form of an instance that the plan changes. Undefined in a state. */
  readonly planned: DeclaredBinding['planned']
  /** Whether the plan creates it or, for an old form, destroys it. Both hold for a replacement. */
  readonly startsOrEnds: boolean
  /** Whether the plan destroys it and makes no other in its place. */
  readonly isDestroyed: boolean
  readonly from: Citation
}

export interface TerraformOutput {
  readonly instances: readonly Instance[]
  /** What the plan imports, as it is at Google now. */
  readonly imported: readonly Instance[]
  /** Whether any expression reads a value that could name a member, and is known only after apply. */
  readonly mayAwaitMembers: boolean
  readonly providers: Readonly<Record<string, { readonly expressions: Readonly<Record<string, unknown>> }>>
}

export const HOW_TO_SHOW =
  'run `terraform plan -out=tfplan`, then `terraform show -json tfplan > plan.json` (or the same with tofu)'

const MODULE_STEP = /module\.([\w-]+)(?:\[("(?:[^"\\]|\\.)*"|\d+)\])?/g

/** The text between the brackets of an address. */
export const keyOf = (text: string | undefined): InstanceKey =>
  text?.startsWith('"')
    ? text.slice(1, -1).replace(/\\(["\\])/g, '$1')
    : text === undefined
      ? undefined
      : Number(text)

function entryOf<K, V>(map: Map<K, V>, key: K, make: () => V): V {
  const value = map.get(key) ?? make()
  map.set(key, value)
  return value
}

const newModule = (block: Block, body: ModuleConfig | undefined): ModuleInstance => ({
  ...block,
  body,
  resources: new Map(),
  modules: new Map(),
})

/** A new instance of a module that `within` calls, with no resources yet. */
export function calledModule(within: ModuleInstance, name: string): ModuleInstance {
  const config = within.body?.module_calls?.[name]
  return newModule({ within, config }, config?.module)
}

function moduleAt(root: ModuleInstance, address = ''): ModuleInstance {
  let module = root
  for (const [, name = '', keyText] of address.matchAll(MODULE_STEP)) {
    const within = module
    const siblings = entryOf(within.modules, `module.${name}`, () => new Map<InstanceKey, ModuleInstance>())
    module = entryOf(siblings, keyOf(keyText), () => calledModule(within, name))
  }
  return module
}

/** Fails without quoting the input, which holds secrets. */
function parse(value: unknown, label: string): z.infer<typeof shown> {
  const { data, error } = shown.safeParse(value)
  const refuse = (why: string): Failure => new Failure('invalid', `${label}: ${why}; ${HOW_TO_SHOW}`)
  if (data === undefined)
    throw refuse(`its "${String(error.issues[0]?.path[0])}" is not as Terraform writes it`)
  if (!/^[01]\./.test(data.format_version))
    throw new Failure('invalid', `${label}: podmint reads Terraform's JSON in format 1.x only`)
  if (data.errored || data.deferred_changes.length > 0)
    throw refuse('this plan failed or was deferred, so it lacks resources')
  if (data.values === undefined && data.configuration === undefined)
    throw refuse('it shows an empty state, and no plan')
  return data
}

/** Most of what Google's resources show after the apply is a path or a time, and no member. */
function mayAwaitMembers({
  relevant_attributes: read,
  resource_changes: changes,
}: z.infer<typeof shown>): boolean {
  const withoutKey = (address: string): string => address.replace(/\[(?:"(?:[^"\\]|\\.)*"|\d+)\]$/, '')
  const paths = new Map<string, Set<string>>()
  for (const { resource, attribute } of read)
    entryOf(paths, withoutKey(resource), () => new Set()).add(attribute.join('.'))
  return changes.some(({ address, type, change: { after_unknown: unknown } }) =>
    [...(paths.get(withoutKey(address)) ?? [])].some((path) =>
      // An empty path stands for the whole resource.
      (path ? path.split('.', 1) : Object.keys(unknown ?? {})).some((name) => {
        const words = type.endsWith('_pool') ? type : `${path} ${name} ${JSON.stringify(dig(unknown, name))}`
        const mayBeMember = !type.startsWith('google_') || /email|member|identity|account|number/.test(words)
        return mayBeMember && isMarked(unknown, name)
      }),
    ),
  )
}

/** `prefix` goes before each address, to tell several plans apart. */
export function readInstances(value: unknown, label: string, prefix: string): TerraformOutput {
  const parsed = parse(value, label)
  const { values, prior_state: prior, resource_changes: changes, configuration } = parsed
  const root = newModule({ within: undefined, config: undefined }, configuration?.root_module)
  const [instances, imported]: [Instance[], Instance[]] = [[], []]
  const configs = new Map<ModuleConfig | undefined, Map<string, ModuleConfig['resources'][number]>>()

  type Named = { address: string; mode: string; type: string; name: string; index?: InstanceKey }
  type Content = Pick<Instance, 'values' | 'sensitive'> & Partial<Instance>
  const add = (entry: Named, moduleAddress: string | undefined, content: Content, into = instances): void => {
    const { address, mode, type, name, index: key } = entry
    const within = moduleAt(root, moduleAddress)
    const isData = mode === 'data'
    const local = `${isData ? 'data.' : ''}${type}.${name}`
    const byAddress = entryOf(
      configs,
      within.body,
      () => new Map(within.body?.resources.map((one) => [one.address, one])),
    )
    const config = byAddress.get(local)
    const unchanged = {
      unknown: {},
      planned: undefined,
      startsOrEnds: false,
      isDestroyed: false,
      from: cite(prefix + address),
    }
    const instance = {
      within,
      config,
      type,
      isData,
      providerKey: config?.provider_config_key ?? '',
      ...unchanged,
      ...content,
    }
    into.push(instance)
    if (instance.planned !== 'deleted')
      entryOf(within.resources, local, () => new Map<InstanceKey, Instance>()).set(key, instance)
  }

  for (const entry of changes.filter(({ deposed }) => deposed === undefined)) {
    const { actions, before, after, after_unknown: unknown, before_sensitive, after_sensitive } = entry.change
    const from = cite(prefix + entry.address)
    const module = entry.module_address
    // With `create_before_destroy` the old form goes last, and takes with it what the new one has in common.
    const oldFrom = actions.join() === 'create,delete' ? cite(from.where) : from
    const old = before && { values: before, sensitive: before_sensitive, from: oldFrom }
    // A forgotten or abandoned resource leaves the state, and stays at Google.
    const stays =
      actions.includes('forget') || (actions.includes('delete') && before?.deletion_policy === 'ABANDON')
    if (old && entry.change.importing) add(entry, module, old, imported)
    if (old && stays) add(entry, module, old)
    else if (old && (actions.includes('delete') || actions.includes('update')))
      add(entry, module, {
        ...old,
        planned: 'deleted',
        startsOrEnds: actions.includes('delete'),
        isDestroyed: !after,
      })
    // A data source that waits for the apply changes nothing.
    const planned = entry.mode === 'data' ? undefined : actions.includes('no-op') ? 'kept' : 'written'
    const startsOrEnds = actions.includes('create')
    if (after)
      add(entry, module, {
        values: after,
        before,
        unknown,
        sensitive: after_sensitive,
        planned,
        startsOrEnds,
        from,
      })
  }

  // Of a plan's earlier state, this takes the data sources already read, and what `-target` left out.
  const changed = new Set(changes.map(({ address }) => address))
  const modules = [(values ?? prior?.values)?.root_module].filter((module) => module !== undefined)
  for (const { address, resources, child_modules: children = [] } of modules) {
    for (const child of children) modules.push(child)
    for (const entry of resources) {
      if (changed.has(entry.address) || entry.deposed_key !== undefined || !entry.values) continue
      add(entry, address, { values: entry.values, sensitive: entry.sensitive_values })
    }
  }
  return {
    instances,
    imported,
    mayAwaitMembers: mayAwaitMembers(parsed),
    providers: configuration?.provider_config ?? {},
  }
}

/** What lies at the path in a value of unknown shape. */
export const dig = (value: unknown, ...path: readonly PropertyKey[]): unknown =>
  path.reduce((inner, key) => (inner as Record<PropertyKey, unknown> | null | undefined)?.[key], value)

/** Whether a mirror such as `unknown` marks any part. */
export const hasMark = (part: unknown): boolean =>
  part === true || (typeof part === 'object' && part !== null && Object.values(part).some(hasMark))

/** Whether it marks this attribute, any part of it, or the whole instance. */
export const isMarked = (mirror: unknown, attribute: string): boolean =>
  mirror === true || hasMark(dig(mirror, attribute))
