// On which type of resource Google judges a permission, and what a condition can read of that resource.
import { PERMISSIONS_BY_RESOURCE, WITH_UNKNOWN_ATTRIBUTES } from './known-permissions.ts'
import {
  containersOf,
  isContainer,
  isFolderOrOrganization,
  isInBucket,
  isProjectName,
} from './resource-names.ts'
import type { Truth } from './truth.ts'

/** A type of resource, as a name with `*` for each ID. */
interface Shape {
  readonly sample: string
  readonly form: RegExp
}

function shapeOf(path: string): Shape {
  const inProject = path.startsWith('buckets/') ? `projects/_/${path}` : `projects/*${path && '/'}${path}`
  const name = isFolderOrOrganization(path) ? path : inProject
  const form = name.replace(/\*+/g, (stars) => (stars === '*' ? '[^/]+' : '.+'))
  return { sample: name.replace('**', '*'), form: new RegExp(`^${form}$`, 's') }
}

/** `a.b.c,d` stands for `a.b.c` and `a.b.d`. */
export function permissionsIn(text: string): string[] {
  return Array.from(text.matchAll(/(\S+\.)(\S+)/g)).flatMap(([, prefix = '', verbs = '']) =>
    verbs.split(',').map((verb) => prefix + verb),
  )
}

const ALL_SHAPES: Shape[] = []
const JUDGED_ON = new Map<string, Shape[]>()
for (const [paths, text] of Object.entries(PERMISSIONS_BY_RESOURCE)) {
  const shapes = paths.split(' ').map(shapeOf)
  ALL_SHAPES.push(...shapes)
  for (const permission of permissionsIn(text))
    JUDGED_ON.set(permission, [...(JUDGED_ON.get(permission) ?? []), ...shapes])
}

export const KNOWN_PERMISSIONS: ReadonlySet<string> = new Set(JUDGED_ON.keys())

/** Where a question is judged. */
export interface Judged {
  readonly name: string
  /** Set if the permission is judged on what lies in `name`: those resources' names, with `*` for their IDs. */
  readonly inside?: readonly string[]
}

/**
 * The resource itself, else the nearest above it of the permission's type, else all of that type inside it.
 * Undefined if the permission has nothing to do with it. `lineage` names the listed resources that it lies in.
 */
export function judgedAt(permission: string, name: string, lineage: readonly string[]): Judged | undefined {
  const shapes = JUDGED_ON.get(permission)
  const fits = (one: string): boolean => shapes?.some(({ form }) => form.test(one)) ?? true
  if (fits(name)) return { name }
  if (!isContainer(name) && !ALL_SHAPES.some(({ form }) => form.test(name))) return undefined

  // Any folder in an object's name could be a managed one, so only the listed ones count.
  const above = containersOf(name).filter((one) => !one.includes('/managedFolders/') || lineage.includes(one))
  const nearest = [...above, ...lineage].find(fits)
  if (nearest !== undefined) return { name: nearest }

  const stem = isInBucket(name) ? name.replace('/managedFolders/', '/objects/') : name
  const parts = stem.split('/')
  const inside = (shapes ?? []).flatMap(({ sample }) => {
    if (stem !== name) return sample.includes('/objects/') ? `${stem}/*` : []
    const theirs = sample.split('/')
    if (parts.every((part, at) => theirs[at] === '*' || theirs[at] === part))
      return [...parts, ...theirs.slice(parts.length)].join('/')
    return isContainer(name) && !isFolderOrOrganization(sample) ? sample : []
  })
  return inside.length > 0 ? { name, inside } : undefined
}

/** Permissions, and a part of the name of the resources whose policies may or may not grant them, by Google's manual. */
const DISPUTED_HOLDERS = [
  [/^storage\.(?:folders\.\w+|managedFolders\.create|multipartUploads\.\w+)$/, '/managedFolders/'],
  [/^logging\.(?:logEntries|privateLogEntries)\.list$/, '/views/'],
  [/^aiplatform\.endpoints\./, '/endpoints/'],
] as const

/** Whether a policy on `holder` can grant the permission on `name`, which is `holder` or lies in it. */
export function canGrant(holder: string, permission: string, name: string): Truth {
  if (DISPUTED_HOLDERS.some(([form, part]) => form.test(permission) && holder.includes(part)))
    return `Google does not say whether a policy there can grant ${permission}`
  const isKnown = isContainer(holder) || isSureToBeJudgedOn(permission, name)
  return isKnown || `podmint does not know on which type of resource ${permission} is judged`
}

/** Takes what `judgedAt` gave. A permission outside the table may be judged on the project, unless it names this type. */
function isSureToBeJudgedOn(permission: string, name: string): boolean {
  if (KNOWN_PERMISSIONS.has(permission)) return true
  const [, collection, verb = ''] = permission.split('.')
  return name.split('/').at(-2) === collection && !/^(?:create|list)$/.test(verb)
}

/** Why `judgedAt` has no answer. */
export function misfitText(permission: string, name: string): string {
  const samples = JUDGED_ON.get(permission)?.map(({ sample }) => sample.replaceAll('*', 'ID'))
  return `${permission} is judged on ${samples?.join(' or ')}, and ${name} is no such resource, nor known to be in or above one`
}

/** What conditions can read of a resource. */
export interface Attributes {
  readonly name?: string | undefined
  readonly type: string
  readonly service: string
  /** Google's manual lists none of the three for this service, yet has examples that rely on its type. */
  readonly disputed: boolean
}

// Left out, though Google lists them: a DNS record's name holds its zone's numeric ID, and a GKE cluster's has two forms.
const CONDITION_TYPES = Object.entries({
  'cloudresourcemanager/Project': '',
  'storage/Bucket': 'buckets/*',
  'storage/Object': 'buckets/*/objects/**',
  'storage/ManagedFolder': 'buckets/*/managedFolders/**',
  'secretmanager/Secret': 'secrets/* locations/*/secrets/*',
  'secretmanager/SecretVersion': 'secrets/*/versions/* locations/*/secrets/*/versions/*',
  'bigquery/Dataset': 'datasets/*',
  'bigquery/Table': 'datasets/*/tables/*',
  'bigquery/Model': 'datasets/*/models/*',
  'bigquery/Routine': 'datasets/*/routines/*',
  'logging/LogBucket': 'locations/*/buckets/*',
  'logging/LogView': 'locations/*/buckets/*/views/*',
  'cloudkms/KeyRing': 'locations/*/keyRings/*',
  'cloudkms/CryptoKey': 'locations/*/keyRings/*/cryptoKeys/*',
  'cloudkms/CryptoKeyVersion': 'locations/*/keyRings/*/cryptoKeys/*/cryptoKeyVersions/*',
  'sqladmin/Instance': 'instances/*',
  'spanner/Instance': 'instances/*',
  'spanner/Database': 'instances/*/databases/*',
  'bigtableadmin/Instance': 'instances/*',
  'bigtableadmin/Table': 'instances/*/tables/*',
  'firestore/Database': 'databases/*',
  'compute/Disk': 'zones/*/disks/* regions/*/disks/*',
  'compute/Snapshot': 'global/snapshots/*',
  'pubsub/Topic': 'topics/*',
  'pubsub/Subscription': 'subscriptions/*',
  'pubsub/Snapshot': 'snapshots/*',
  'pubsub/Schema': 'schemas/*',
  'iam/ServiceAccount': 'serviceAccounts/*',
  'artifactregistry/Repository': 'locations/*/repositories/*',
}).flatMap(([type, paths]) => paths.split(' ').map((path) => ({ type, ...shapeOf(path) })))

const UNKNOWN_ATTRIBUTES = new Set(permissionsIn(WITH_UNKNOWN_ATTRIBUTES))

/** Takes the name with the project's ID in it. Undefined if podmint does not know what the service supplies. */
export function attributesOf(
  name: string,
  projectNumber: string | undefined,
  permission: string,
): Attributes | undefined {
  if (UNKNOWN_ATTRIBUTES.has(permission) || !isSureToBeJudgedOn(permission, name)) return undefined
  // Several services call a resource `instances/NAME`, and the permission tells them apart.
  const wanted = /^projects\/[^/]+\/instances\//.test(name)
    ? permission.replace(/\..*/, '').replace('cloudsql', 'sqladmin')
    : ''
  const found = CONDITION_TYPES.find(({ type, form }) => type.startsWith(wanted) && form.test(name))
  const [host, kind] = found?.type.split('/') ?? []
  if (host === undefined) return undefined
  const service = `${host}.googleapis.com`
  const disputed = ['pubsub', 'iam', 'artifactregistry'].includes(host)
  const attributes = { service, type: `${service}/${kind}`, disputed }
  if (disputed || isProjectName(name)) return attributes
  // A managed folder's policy can allow a listing, but Google does not say that conditions then see the folder.
  // Its name ends with a slash, which podmint's spelling drops.
  if (kind === 'ManagedFolder')
    return permission.startsWith('storage.managedFolders.') ? { ...attributes, name: `${name}/` } : undefined
  if (host !== 'secretmanager') return { ...attributes, name }
  // Secret Manager names the project by number here, whatever the request said.
  if (projectNumber === undefined) return undefined
  return { ...attributes, name: name.replace(/^projects\/[^/]+/, `projects/${projectNumber}`) }
}
