// Config Connector's objects, and the names at Google of what they refer to.
import * as z from 'zod'
import type { SourcePosition } from '../../../../base/io/source-position.ts'
import { Declarations, UNRESOLVED } from '../../model/model.ts'
import { RESOURCE_KINDS, shapeOf } from '../../model/resource-kinds.ts'
import { isUnresolvedName } from '../../model/resource-names.ts'
import { closed } from '../../model/schema.ts'

export const PROJECT = 'cnrm.cloud.google.com/project-id'
const text = z.string().optional()

export const reference = closed({
  apiVersion: text,
  kind: text,
  name: text,
  namespace: text,
  external: text,
  type: text,
})
export const memberSource = { member: text, memberFrom: z.record(z.string(), reference).optional() }

export type Reference = z.infer<typeof reference>

export const namespaceOf = (object: SourcePosition): string =>
  object.field('metadata', 'namespace').text() ?? ''
export const nameOf = (object: SourcePosition): string =>
  object.field('metadata', 'name').text() ?? object.fail('has no metadata.name')
export const idOf = (object: SourcePosition): string =>
  object.field('spec', 'resourceID').text() ?? nameOf(object)
export const kindOf = (object: SourcePosition): string =>
  object.field('kind').text() ?? object.fail('has no kind')
export const annotationOf = (object: SourcePosition | undefined, key: string): string | undefined =>
  object?.field('metadata', 'annotations', key).text()

/** The objects of all files together, since one may refer to another in any of them. */
export class Objects {
  readonly read = new Declarations('config-connector')
  readonly #byName = new Map<string, SourcePosition>()

  constructor(objects: readonly SourcePosition[]) {
    for (const object of objects)
      this.#byName.set(`${kindOf(object)} ${namespaceOf(object)}/${nameOf(object)}`, object)
  }

  /** `*` if no file tells. */
  projectOf(object: SourcePosition): string {
    if (kindOf(object) === 'Project') return idOf(object)
    const ref = object.field('spec', 'projectRef').parse(reference.optional())
    if (ref?.name || ref?.external)
      return this.resourceAt(object, { ...ref, kind: 'Project' }).replace('projects/', '')
    const namespace = this.#byName.get(`Namespace /${namespaceOf(object)}`)
    return annotationOf(object, PROJECT) ?? annotationOf(namespace, PROJECT) ?? '*'
  }

  /** The name at Google of what an object stands for, with `*` for each part that is not known. */
  resourceOf(object: SourcePosition): string | undefined {
    const kind = kindOf(object)
    const { pattern } = RESOURCE_KINDS.find(({ configConnector }) => configConnector === kind) ?? {}
    if (pattern === undefined) return undefined
    // Google chooses a folder's number, so the object's name is not it.
    if (kind === 'Folder') return `folders/${object.field('spec', 'resourceID').text() ?? '*'}`
    const stem = pattern.slice(0, pattern.lastIndexOf('{'))
    const own =
      kind === 'IAMServiceAccount'
        ? `${idOf(object)}@${this.projectOf(object)}.iam.gserviceaccount.com`
        : idOf(object)
    const [key, outerKind] = OUTER_REFERENCES[kind] ?? []
    if (key !== undefined) {
      const outer = this.resourceAt(object, {
        ...object.field('spec', key).parse(reference),
        kind: outerKind,
      })
      return `${outer}/${stem.split('/').at(-2)}/${own}`
    }
    return own.includes('*') ? 'projects/*/serviceAccounts/*' : this.#filled(stem, object) + own
  }

  find(
    referrer: SourcePosition,
    { kind, name, namespace = namespaceOf(referrer) }: Reference,
  ): SourcePosition | undefined {
    return this.#byName.get(`${kind} ${namespace}/${name}`)
  }

  resourceAt(referrer: SourcePosition, ref: Reference): string {
    const { kind = '', name, external } = ref
    const { pattern } = RESOURCE_KINDS.find(({ configConnector }) => configConnector === kind) ?? {}
    const unresolved = pattern === undefined ? UNRESOLVED.otherResource : shapeOf(pattern)
    if (external) {
      const whole = /(?:^|\.com\/)((?:projects|folders|organizations)\/.+)/.exec(external)?.[1]
      if (whole !== undefined) return whole
      // Each kind has short forms of its own, such as `PROJECT/LOCATION/RING/KEY`.
      if (pattern === undefined || external.includes('/')) return unresolved
      return (
        this.#filled(pattern.slice(0, pattern.lastIndexOf('{')), referrer).replace(
          /^projects\/[^/]+(?=\/serviceAccounts)/,
          'projects/-',
        ) + external
      )
    }
    if (kind === 'Project' && name === undefined) return `projects/${this.projectOf(referrer)}`
    const target = this.find(referrer, ref)
    return (target && this.resourceOf(target)) ?? unresolved
  }

  /** The project, folder or organization that it lies in or is attached to, if it says. */
  containerOf(object: SourcePosition): string | undefined {
    const spec = object.at('spec')
    const [key, kind] = CONTAINER_REFERENCES.find(([one]) => spec.at(one).value) ?? []
    return key && this.resourceAt(object, { ...spec.field(key).parse(reference), kind })
  }

  membersOf(
    referrer: SourcePosition,
    { member, memberFrom }: z.infer<z.ZodObject<typeof memberSource>>,
  ): string[] {
    if (member !== undefined) return [member]
    if (memberFrom === undefined) throw referrer.fault('a binding needs member or memberFrom')
    // The other sources of a member are all Google's own agents.
    if (memberFrom.serviceAccountRef === undefined) return [UNRESOLVED.agent]
    const account = this.resourceAt(referrer, { ...memberFrom.serviceAccountRef, kind: 'IAMServiceAccount' })
    return [
      isUnresolvedName(account) ? UNRESOLVED.googleAccount : `serviceAccount:${account.replace(/.*\//, '')}`,
    ]
  }

  #filled(stem: string, object: SourcePosition): string {
    return stem.replace(/\{(\w+)\}/g, (_, key) =>
      key === 'project'
        ? this.projectOf(object)
        : (key === 'location' && object.field('spec', 'location').text()) || '*',
    )
  }
}

/** The kinds that lie in another resource, with the field that names it and its kind. */
const OUTER_REFERENCES: Readonly<Record<string, readonly [string, string]>> = {
  KMSCryptoKey: ['keyRingRef', 'KMSKeyRing'],
  SpannerDatabase: ['instanceRef', 'SpannerInstance'],
  BigtableTable: ['instanceRef', 'BigtableInstance'],
  BigQueryTable: ['datasetRef', 'BigQueryDataset'],
}

/** The fields that say what an object lies in or is attached to, with the kind that each refers to. */
const CONTAINER_REFERENCES = [
  ['projectRef', 'Project'],
  ['folderRef', 'Folder'],
  ['organizationRef', 'Organization'],
] as const
