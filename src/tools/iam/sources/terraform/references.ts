// Finds the resources that an unknown value comes from.
//
// A plan does not hold the text of an expression, only the list of what it refers to. So it never shows which
// instance an index picks: `a[each.key]` and `a["${each.key}-dlq"]` look alike, and either may be any instance of `a`.
// But a value is unknown only because something that it refers to is. In
// `var.create ? google_service_account.a[0].name : var.existing`, the unknown name can only be that of `a[0]`.
import {
  type Block,
  type Instance,
  type InstanceKey,
  type ModuleInstance,
  calledModule,
  dig,
  hasMark,
  isMarked,
  keyOf,
} from './instances.ts'

/** The instances that the value may come from. Undefined if the trail ends, as at a local value, which plans leave out. */
export type Origins = Instance[] | undefined

// Past these a binding is reported as unresolved, so that the work stays in proportion to the plan.
const MAX_ORIGINS = 8
const MAX_STEPS = 2000

const REFERENCE = /^((?:data\.)?[\w-]+\.[\w-]+)(?:\[("(?:[^"\\]|\\.)*"|\d+)\])?(?:\.([\w-]+))?/

interface Reference {
  /** Such as `google_x.a`, `var.b` or `each.value`. */
  readonly head: string
  readonly key: InstanceKey
  readonly attribute: string | undefined
}

/** Terraform lists `a.b.id` and then `a.b` for one reference; only the longest form counts. */
function referencesOf(expression: unknown): Reference[] {
  const listed = dig(expression, 'references')
  const texts = Array.isArray(listed) ? listed.map(String) : []
  return texts
    .filter((text, at) => !texts[at - 1]?.startsWith(`${text}.`) && !texts[at - 1]?.startsWith(`${text}[`))
    .map((text) => {
      const [, head = 'local.unread', key, attribute] = REFERENCE.exec(text) ?? []
      return { head, key: keyOf(key), attribute }
    })
}

function union<T>(items: readonly T[] | undefined, originsOf: (item: T) => Origins): Origins {
  const found = items?.map(originsOf)
  if (found === undefined || found.includes(undefined)) return undefined
  const all = [...new Set(found.flat() as Instance[])]
  return all.length > MAX_ORIGINS ? undefined : all
}

/**
 * Where an unknown value of this instance comes from, if that can only be instances that are `wanted`.
 * With `whole`, the value must be the origin's own, and not text that is built around it.
 */
export function originsOf(
  instance: Instance,
  expression: unknown,
  wanted: (origin: Instance) => boolean,
  whole = true,
): Origins {
  let steps = 0

  function follow(block: Block, expression: unknown): Origins {
    const { within } = block
    if (within === undefined || expression === undefined || ++steps > MAX_STEPS) return undefined
    const found = referencesOf(expression).map((one) => ({
      ...one,
      origins: followReference(block, within, one),
    }))
    // Beside a repeated resource, a known value is an index or a switch. Beside any other, as in
    // `"${google_pubsub_topic.a.id}-${var.suffix}"`, it may be a part of the name.
    const isRepeated = ({ head }: Reference): boolean =>
      (within.resources.get(head) ?? within.modules.get(head))?.has(undefined) === false
    const hasKnown = found.some(({ origins }) => origins?.length === 0)
    if (whole && hasKnown && found.some((one) => one.origins?.length && !isRepeated(one))) return undefined
    return union(found, ({ origins }) => origins)
  }

  function followReference(
    block: Block,
    within: ModuleInstance,
    { head, key, attribute }: Reference,
  ): Origins {
    const pick = <T>(all: ReadonlyMap<InstanceKey, T> = new Map()): T[] | undefined => {
      if (key !== undefined && !all.has(undefined)) return all.has(key) ? [all.get(key) as T] : []
      return all.size > MAX_ORIGINS ? undefined : [...all.values()]
    }
    const [kind, name = ''] = head.split('.')
    // Each instance gets one element, which is unknown only if that is. A function of a whole list, such as `sort`,
    // is unknown if any element is, so elsewhere a known instance stays a candidate.
    if (head === 'each.value')
      return follow(block, block.config?.for_each_expression)?.filter(({ unknown }) => hasMark(unknown))
    if (kind === 'local' || kind === 'self') return undefined
    if (kind === 'var') {
      const given = within.config?.expressions[name]
      return given === undefined ? [] : follow(within, given)
    }
    if (kind === 'module') {
      // A module without resources shows only in the configuration, and can still pass a value on.
      const seen = pick(within.modules.get(head))
      return union(seen?.length === 0 ? [calledModule(within, name)] : seen, (module) =>
        followOutput(module, attribute),
      )
    }
    // This also covers `each.key`, `path.module` and the like, which are always known.
    return pick(within.resources.get(head))?.filter(
      ({ unknown }) => attribute === undefined || isMarked(unknown, attribute),
    )
  }

  /** After an index, a plan does not say which output is read, so it may be any. */
  function followOutput(module: ModuleInstance, name: string | undefined): Origins {
    const outputs = module.body?.outputs ?? {}
    const inside = { within: module, config: undefined }
    if (name !== undefined) return follow(inside, outputs[name]?.expression)
    return union(Object.values(outputs), ({ expression }) => follow(inside, expression)?.filter(wanted))
  }

  const origins = follow(instance, expression)
  return origins?.length && origins.every(wanted) ? origins : undefined
}
