import { poolPath } from '../../../base/google/provider.ts'
import { isGoogleAccount } from '../../../base/kube/annotations.ts'
import { isNamespace, isObjectName } from '../../../base/kube/names.ts'
import { Rejected } from './model.ts'
import type { Principal } from './principal.ts'

/** A member of a binding. */
export interface Member {
  /** As a principal that it matches would spell it. */
  readonly text: string
  /** `indirect` needs more than its text to be matched. `other` is a user, a domain, everyone and the like. */
  readonly kind:
    'name' | 'uid' | 'namespace' | 'cluster' | 'mapped' | 'google' | 'group' | 'indirect' | 'other'
  readonly pool?: string
  readonly projectNumber?: string
  readonly namespace?: string
  readonly name?: string
}

const EMAIL = String.raw`[^\s@:,\[\]]+@[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+`
const ACCOUNT = new RegExp(`^serviceAccount:(${EMAIL})$`)
const GROUP = new RegExp(`^group:${EMAIL}$`)
// Cloud Service Mesh's set-up grants to a whole pool in this form.
const POOL_AS_GROUP = /^group:([a-z0-9.-]+\.id\.goog):\/allAuthenticatedUsers\/$/
const LEGACY = /^serviceAccount:([a-z0-9.-]+)\[([^/]*)\/([^/]*)\]$/
const IN_POOL =
  /^(principal|principalSet):\/\/iam\.googleapis\.com\/projects\/([^/]+)\/locations\/global\/workloadIdentityPools\/([a-z0-9.-]+)\/(.*\S)$/
/** Those who hold a basic role on a project. */
export const BASIC_ROLE_HOLDERS = /^project(Owner|Editor|Viewer):([a-z0-9][a-z0-9.:-]*)$/
/** All service accounts in a project, a folder or an organization. */
export const ACCOUNTS_IN =
  /^principalSet:\/\/cloudresourcemanager\.googleapis\.com\/((?:projects|folders|organizations)\/\d+)\/type\/ServiceAccount$/
const OTHERS = [
  /^(?:allUsers|allAuthenticatedUsers)$/,
  new RegExp(`^user:${EMAIL}$`),
  /^domain:[\w-]+(?:\.[\w-]+)+$/,
  /^deleted:(?:user:|group:|serviceAccount:|principal(?:Set)?:\/\/)\S+$/,
  /^principalSet:\/\/cloudresourcemanager\.googleapis\.com\/\w+\/\d+\/type\/ServiceAgent$/,
  /^principal(?:Set)?:\/\/(?:iam\.googleapis\.com\/locations\/global\/workforcePools|goog|[a-z0-9.-]+\.id\.goog)\/.*\S$/,
]

export const CLUSTER_URL =
  /^https:\/\/(?:container\.googleapis\.com\/v1\/projects\/[a-z0-9.:-]+\/(?:locations|zones)\/[a-z0-9-]+\/clusters|gkehub\.googleapis\.com\/projects\/[a-z0-9.:-]+\/locations\/[a-z0-9-]+\/memberships)\/[a-z0-9.-]+$/

/** The pool of GKE and fleets, as against one that users create. */
export const isFixedPool = (id: string): boolean => /^[a-z0-9][a-z0-9.-]*\.(?:svc|hub)\.id\.goog$/.test(id)

type Selected = Pick<Member, 'kind' | 'namespace' | 'name'>

function byName(namespace = '', name = ''): Selected | undefined {
  return isNamespace(namespace) && isObjectName(name) ? { kind: 'name', namespace, name } : undefined
}

function inAnyPool(selector: string): Selected | undefined {
  return /^(?:\*|attribute\.\w+\/.+)$/.test(selector) ? { kind: 'mapped' } : undefined
}

function inFixedPool(selector: string): Selected | undefined {
  const [, key, value = ''] = /^([^/]+)\/(.+)$/.exec(selector) ?? []
  if (key === 'subject') return byName(...(/^ns\/([^/]+)\/sa\/([^/]+)$/.exec(value)?.slice(1) ?? []))
  if (key === 'kubernetes.serviceaccount.uid' && /^[a-z0-9-]+$/.test(value)) return { kind: 'uid' }
  if (key === 'namespace' && isNamespace(value)) return { kind: 'namespace', namespace: value }
  if (key === 'kubernetes.cluster' && CLUSTER_URL.test(value)) return { kind: 'cluster' }
  return inAnyPool(selector)
}

function inOrdinaryPool(selector: string): Selected | undefined {
  const [, namespace, name] = /^subject\/system:serviceaccount:([^:]+):([^:]+)$/.exec(selector) ?? []
  return (
    byName(namespace, name) ??
    (/^(?:subject|group)\/./.test(selector) ? { kind: 'mapped' } : inAnyPool(selector))
  )
}

function parsePoolMember([
  text,
  scheme,
  projectNumber = '',
  pool = '',
  selector = '',
]: RegExpExecArray): Member {
  if (!/^\d+$/.test(projectNumber))
    throw new Rejected("after projects/ comes the project's number, not its ID")
  const fixed = isFixedPool(pool)
  if (!fixed && pool.includes('.') && !pool.endsWith('.id.goog'))
    throw new Error('a pool with a dot in its name ends in .svc.id.goog')
  const selected = fixed ? inFixedPool(selector) : inOrdinaryPool(selector)
  if (selected === undefined) {
    const forms = fixed
      ? 'subject/ns/NAMESPACE/sa/NAME, kubernetes.serviceaccount.uid/UID, namespace/NAMESPACE or kubernetes.cluster/CLUSTER_URL'
      : 'subject/VALUE, attribute.NAME/VALUE, group/VALUE or *'
    throw new Error(`after this pool comes ${forms}`)
  }
  const expected = selected.kind === 'uid' || selector.startsWith('subject/') ? 'principal' : 'principalSet'
  if (scheme !== expected) throw new Error(`this kind starts with ${expected}://`)
  return { text, pool, projectNumber, ...selected }
}

/** Throws an Error that says what was expected. */
export function parseMember(text: string): Member {
  const inPool = IN_POOL.exec(text)
  if (inPool !== null) return parsePoolMember(inPool)
  const [, pool = '', namespace, name] = LEGACY.exec(text) ?? []
  const named = isFixedPool(pool) && byName(namespace, name)
  if (named) return { text, pool, ...named }
  const email = ACCOUNT.exec(text)?.[1]?.toLowerCase() ?? ''
  if (isGoogleAccount(email)) return { text: `serviceAccount:${email}`, kind: 'google' }
  if (/[@.](?:gserviceaccount|google)\.com$/.test(email)) return { text, kind: 'other' }
  const wholePool = POOL_AS_GROUP.exec(text)?.[1]
  if (wholePool !== undefined) return { text, pool: wholePool, kind: 'mapped' }
  if (GROUP.test(text)) return { text: text.toLowerCase(), kind: 'group' }
  if (BASIC_ROLE_HOLDERS.test(text) || ACCOUNTS_IN.test(text)) return { text, kind: 'indirect' }
  if (OTHERS.some((form) => form.test(text)))
    return { text: /^(?:user|domain):/.test(text) ? text.toLowerCase() : text, kind: 'other' }
  if (text.startsWith('serviceAccount:'))
    throw new Rejected(
      'expected serviceAccount:NAME@PROJECT.iam.gserviceaccount.com or serviceAccount:PROJECT.svc.id.goog[NAMESPACE/NAME]',
    )
  // Google adds new schemes now and then, but takes no member without one.
  throw new (text.includes(':') ? Error : Rejected)(
    'expected principal:// or principalSet://iam.googleapis.com/projects/NUMBER/locations/global/workloadIdentityPools/POOL/..., serviceAccount:..., user:... or group:...',
  )
}

/** Every member that selects this principal by what it is. The first one names it alone. */
export function membersOf(principal: Principal | undefined): [string, ...string[]] {
  if (principal === undefined) return ['allUsers']
  if (principal.kind === 'google')
    return [`serviceAccount:${principal.email}`, 'allAuthenticatedUsers', 'allUsers']
  const pool = poolPath(principal.pool.projectNumber, principal.pool.id)
  const everyone = [`principalSet://${pool}/*`, 'allUsers']
  if (principal.kind === 'mapped') {
    return [
      `principal://${pool}/subject/${principal.subject}`,
      ...principal.groups.map((group) => `principalSet://${pool}/group/${group}`),
      ...Object.entries(principal.attributes).flatMap(([key, values]) =>
        [values].flat().map((value) => `principalSet://${pool}/attribute.${key}/${value}`),
      ),
      ...everyone,
    ]
  }
  const { namespace, name, uid, cluster } = principal
  return [
    `principal://${pool}/subject/ns/${namespace}/sa/${name}`,
    `serviceAccount:${principal.pool.id}[${namespace}/${name}]`,
    `principal://${pool}/kubernetes.serviceaccount.uid/${uid}`,
    `principalSet://${pool}/namespace/${namespace}`,
    `principalSet://${pool}/kubernetes.cluster/${cluster}`,
    `group:${principal.pool.id}:/allAuthenticatedUsers/`,
    ...everyone,
  ]
}
