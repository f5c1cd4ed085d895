// What refuses a call whatever is granted: the rules of deny policies, and Google's limits for federated principals.
import type { Binding } from '../model/bindings.ts'
import type { Member } from '../model/members.ts'
import { type DeclaredDenial, type DeclaredResource, cite } from '../model/model.ts'
import { isDoubt } from '../model/truth.ts'

export interface Denial extends Omit<DeclaredDenial, 'members' | 'exceptMembers' | 'condition'> {
  readonly members: readonly Member[]
  readonly exceptMembers: readonly Member[]
  readonly condition?: Binding['condition']
  readonly why: string
  readonly refusal?: 'uniform-access'
}

/** Selects every principal of a pool. */
export const FEDERATED: Member = { text: '(a federated principal)', kind: 'indirect' }
/** Selects every principal of the pool of GKE or a fleet. */
export const IN_FIXED_POOL: Member = { text: "(a principal of GKE's pool)", kind: 'indirect' }

const LINK_IT = 'link the ServiceAccount to a Google service account'

function limit(permissions: string, what: string, from = cite('Google')): Denial {
  const none = { resource: undefined, exceptMembers: [], exceptPermissions: [], handWritten: false }
  const why = `a federated principal cannot ${what}; ${LINK_IT}`
  return { ...none, members: [FEDERATED], permissions: permissions.split(' '), why, from }
}

/** From Google's page "Identity federation: products and limitations", as of May 2026. */
export const SERVICE_LIMITS: readonly Denial[] = [
  limit('run.routes.invoke cloudfunctions.functions.invoke', 'call a Cloud Run service or function'),
  limit('cloudsql.instances.login', 'log in to a Cloud SQL database'),
  limit(
    'cloudprofiler.*.* appengine.*.* deploymentmanager.*.* source.*.* pubsublite.*.* cloudsupport.*.* looker.*.* ' +
      'datastudio.*.* enterpriseknowledgegraph.*.* resourcemanager.organizations.* cloudasset.assets.analyzeMove',
    'use this API',
  ),
  {
    ...limit('run.*.*', 'use Cloud Run'),
    doubt: `Google's manual is at odds on whether a federated principal can use Cloud Run's API; ${LINK_IT}`,
  },
  {
    ...limit('container.*.*', 'use the Kubernetes API of another GKE cluster'),
    members: [IN_FIXED_POOL],
    exceptPermissions: ['container.clusters.*', 'container.operations.*'],
  },
]

/** For each resource, the entry that tells this of it: a plan's if there is one, and else the last that is sure. */
export function latestOf(
  resources: readonly DeclaredResource[],
  fact: keyof DeclaredResource,
): DeclaredResource[] {
  const told = resources.filter((one) => one[fact] !== undefined)
  const rankOf = (one: DeclaredResource): number => (one.planned ? 2 : Number(typeof one[fact] === 'boolean'))
  return [
    ...new Map(told.sort((one, other) => rankOf(one) - rankOf(other)).map((one) => [one.name, one])).values(),
  ]
}

/** One for each bucket that lacks uniform bucket-level access, or may. */
export function bucketLimits(resources: readonly DeclaredResource[]): Denial[] {
  return latestOf(resources, 'uniformAccess').flatMap(({ name, uniformAccess = true, from }) =>
    uniformAccess === true
      ? []
      : {
          ...limit('storage.*.*', 'use this bucket until it has uniform bucket-level access', from),
          resource: name,
          exceptPermissions: ['storage.buckets.create', 'storage.buckets.list'],
          doubt: isDoubt(uniformAccess) ? uniformAccess : undefined,
          refusal: 'uniform-access',
        },
  )
}

/** Some permissions, and all in deny policies, name their service by its host. */
export const plainPermission = (permission: string): string =>
  permission.replace(/^(?:cloud(?=resourcemanager|billing))?([\w-]+)\.[\w.-]+\//, '$1.')

export function namesPermission({ permissions, exceptPermissions }: Denial, permission: string): boolean {
  const parts = plainPermission(permission).split('.')
  const matches = (pattern: string): boolean =>
    pattern.startsWith(parts[0] as string)
      ? pattern.split('.').every((part, at) => part === '*' || part === parts[at])
      : pattern === '*'
  return permissions.some(matches) && !exceptPermissions.some(matches)
}
