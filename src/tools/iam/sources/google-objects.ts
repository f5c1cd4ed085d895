// What several kinds of source hold alike: deny policies, and the access that buckets and datasets come with.
// Google's API and Config Connector spell a field `denyRule`; Terraform spells it `deny_rule`, and wraps it in a list.
import { type ConditionText, type Declarations, type DeclaredBinding, UNRESOLVED } from '../model/model.ts'
import { isContainer, isResourceName } from '../model/resource-names.ts'
import type { Truth } from '../model/truth.ts'

/** Stands for any value that a plan does not show, and for all that lies below it. */
export const NOT_SHOWN = UNRESOLVED.member

/** Where some bindings come from, and how far they can be trusted. */
export type Provenance = Pick<DeclaredBinding, 'from' | 'handWritten' | 'planned' | 'sensitive' | 'original'>

/** What lies at a path of names in camel case, whichever way the source spells them. Empty counts as absent. */
export function field(value: unknown, ...[name, ...rest]: string[]): unknown {
  if (name === undefined || value === NOT_SHOWN) return value === '' ? undefined : (value ?? undefined)
  const map = ((Array.isArray(value) ? value[0] : value) ?? {}) as Record<string, unknown>
  return field(map[name] ?? map[name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)], ...rest)
}

export const listIn = (value: unknown): unknown[] => [value ?? []].flat()

export function textIn(value: unknown, ...path: string[]): string | undefined {
  const found = field(value, ...path)
  return typeof found === 'string' && found !== NOT_SHOWN ? found : undefined
}

export function conditionIn(value: unknown): ConditionText | undefined {
  if (listIn(value).length === 0) return undefined
  return { title: textIn(value, 'title'), expression: textIn(value, 'expression') ?? UNRESOLVED.condition }
}

/** A deny policy's principal, as an allow policy would name it. */
const asMember = (principal: unknown): string =>
  String(principal)
    .replace(/^principalSet:\/\/goog\/public:all$/, 'allUsers')
    .replace(/^principalSet:\/\/goog\/group\//, 'group:')
    .replace(/^principal:\/\/goog\/subject\//, 'user:')
    .replace(
      /^principal:\/\/iam\.googleapis\.com\/projects\/-\/serviceAccounts\/\d+$/,
      UNRESOLVED.googleAccount,
    )
    .replace(/^principal:\/\/iam\.googleapis\.com\/projects\/-\/serviceAccounts\//, 'serviceAccount:')
    .replace(/^principalSet:\/\/goog\/cloudIdentityCustomerId\/.*/, UNRESOLVED.googleAccount)

export const isDenyPolicyName = (name: unknown): boolean =>
  /(?:^|\/)policies\/.+\/denypolicies\//.test(String(name))

/** `name` holds its attachment point, URL-encoded or not, and then `/denypolicies/ID`. */
export function readDenyPolicy(
  into: Declarations,
  name: string,
  rules: unknown,
  provenance: Provenance,
): void {
  const [, point = '', id = name] =
    /(\w+\/[^/]+)\/denypolicies\/(.*)/.exec(name.replaceAll(/%2F/gi, '/').replace(/%3A/gi, ':')) ?? []
  const resource = isContainer(point) && isResourceName(point) ? point : undefined
  const denials = listIn(rules).map((entry) => {
    const rule = field(entry, 'denyRule')
    const texts = (key: string): string[] => listIn(field(rule, key)).map(String)
    const [permissions, exceptPermissions] = [texts('deniedPermissions'), texts('exceptionPermissions')]
    const isShown = resource !== undefined && ![...permissions, ...exceptPermissions].includes(NOT_SHOWN)
    return {
      ...provenance,
      resource,
      members: texts('deniedPrincipals').map(asMember),
      exceptMembers: texts('exceptionPrincipals').map(asMember),
      misspelt: [...texts('deniedPrincipals'), ...texts('exceptionPrincipals')].find(
        (text) => text !== NOT_SHOWN && !/^(?:deleted:)?principal(?:Set)?:\/\//.test(text),
      ),
      permissions: permissions.map((permission) => (permission === NOT_SHOWN ? '*' : permission)),
      exceptPermissions,
      condition: conditionIn(field(rule, 'denialCondition')),
      doubt: isShown ? undefined : 'its source does not show all of it, or podmint does not model it',
    }
  })
  const key = resource ? `${resource} ${id}` : `projects/* ${provenance.from.where}`
  // A plan may delete a policy under one address, and make it again under another.
  if (provenance.planned !== 'deleted' || !into.denials.has(key)) into.denials.set(key, denials)
}

/** A principal access boundary can take any permission from anyone. */
export const readBoundary = (into: Declarations, provenance: Provenance): void =>
  readDenyPolicy(into, provenance.from.where, NOT_SHOWN, provenance)

/** ACLs are not read. They give at most what these roles do, to whoever they name. */
export function readAcl(into: Declarations, bucket: string, provenance: Provenance): void {
  for (const role of ['roles/storage.legacyBucketOwner', 'roles/storage.legacyObjectOwner'])
    into.bindings.push({
      ...provenance,
      resource: bucket,
      role,
      members: [NOT_SHOWN],
      doubt: 'podmint does not read ACLs',
    })
}

/** A resource that Google gives bindings to those who hold a basic role on its project. */
export interface Created extends Pick<Provenance, 'from' | 'sensitive'> {
  readonly resource: string
  /** Its ID or number. */
  readonly project: string | undefined
  /** If it is not, someone may have removed them since. */
  readonly isNew: boolean
}

function addDefault(
  into: Declarations,
  created: Created,
  role: string,
  holders: string,
  doubt?: string,
): void {
  const { resource, project, isNew, sensitive, from } = created
  into.bindings.push({
    resource,
    role: `roles/${role}`,
    members: holders.split(' ').map((holder) => (project ? `project${holder}:${project}` : NOT_SHOWN)),
    doubt: isNew
      ? doubt
      : 'Google added this when the resource was made, and no source shows whether it is still there',
    presumed: !isNew,
    handWritten: false,
    sensitive,
    from,
  })
}

export function addBucketDefaults(into: Declarations, bucket: Created, uniformAccess: Truth): void {
  addDefault(into, bucket, 'storage.legacyBucketOwner', 'Owner Editor')
  addDefault(into, bucket, 'storage.legacyBucketReader', 'Viewer')
  const doubt = uniformAccess === true ? undefined : "without uniform access, it depends on each object's ACL"
  addDefault(into, bucket, 'storage.legacyObjectOwner', 'Owner Editor', doubt)
  addDefault(into, bucket, 'storage.legacyObjectReader', 'Viewer', doubt)
}

/** For a dataset that is made with no access list. */
export function addDatasetDefaults(into: Declarations, dataset: Created): void {
  addDefault(into, dataset, 'bigquery.dataOwner', 'Owner')
  addDefault(into, dataset, 'bigquery.dataEditor', 'Editor')
  addDefault(into, dataset, 'bigquery.dataViewer', 'Viewer')
}

const DATASET_ROLES: Readonly<Record<string, string>> = { OWNER: 'Owner', WRITER: 'Editor', READER: 'Viewer' }
const DATASET_GROUPS: Readonly<Record<string, string>> = {
  Owners: 'Owner',
  Writers: 'Editor',
  Readers: 'Viewer',
}

/** BigQuery has names of its own for some members. */
export function datasetMember(member: string, dataset: string): string {
  const holder = DATASET_GROUPS[member.replace(/^project/, '')]
  if (holder === undefined) return member.replace(/^iamMember:/, '')
  return dataset.startsWith('projects/*') ? NOT_SHOWN : `project${holder}:${dataset.split('/')[1]}`
}

/** The entries of a dataset's access list. Those for views, routines and other datasets name no member. */
export function accessEntries(
  list: unknown,
  dataset: string,
): Pick<DeclaredBinding, 'role' | 'members' | 'condition'>[] {
  return listIn(list).map((entry) => {
    const named = (key: string, prefix: (text: string) => string): string[] => {
      const text = textIn(entry, key)
      return text ? [prefix(text)] : field(entry, key) === NOT_SHOWN ? [NOT_SHOWN] : []
    }
    const role = textIn(entry, 'role') ?? UNRESOLVED.role
    return {
      role: Object.hasOwn(DATASET_ROLES, role) ? `roles/bigquery.data${DATASET_ROLES[role]}` : role,
      members: [
        ...named(
          'userByEmail',
          (email) => `${email.endsWith('.gserviceaccount.com') ? 'serviceAccount' : 'user'}:${email}`,
        ),
        ...named('groupByEmail', (email) => `group:${email}`),
        ...named('domain', (domain) => `domain:${domain}`),
        ...named('specialGroup', (group) => datasetMember(group, dataset)),
        ...named('iamMember', String),
      ],
      condition: conditionIn(field(entry, 'condition')),
    }
  })
}
