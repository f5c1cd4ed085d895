// What Google must be told so that it trusts one cluster. The gcloud and Terraform texts both come from this.
import { Failure, quotable } from '../../base/core/failure.ts'
import {
  type Provider,
  type Site,
  fixedPool,
  parseProvider,
  poolPath,
  principalOf,
} from '../../base/google/provider.ts'
import type { IssuerKeys } from '../../base/core/tokens.ts'
import { shellWord } from '../../base/core/shell-word.ts'
import { type Named, type ServiceAccount, fullName } from '../../base/core/workload.ts'
import type { Tenant } from '../../server/identity/tenants.ts'
import { UPLOADED_KEYS_ANNOTATION, type UploadRecord } from '../../agent/daemon/uploaded-keys.ts'
import { attributeCondition } from './attribute-condition.ts'
import { type BindingPlan, type PlannedBinding, describeBinding, planBindings } from './bindings.ts'

/** The cluster's name and location are undefined if neither a flag nor an installed podmint gives them. */
export type SetupSite = Pick<Site, 'projectId' | 'projectNumber'> & {
  readonly [Key in 'clusterName' | 'clusterLocation']: string | undefined
}

export interface TrustRequest {
  readonly site: SetupSite
  readonly pool: string
  readonly providerId: string
  /** Other clusters may be in the pool too. An upload of keys alone may not know. */
  readonly shared: boolean | undefined
  readonly keys: 'auto' | 'upload' | 'discover'
  readonly cluster: IssuerKeys
  /** That of the namespace kube-system, if it could be read. */
  readonly clusterUid: string | undefined
  /** The words that run kubectl against this cluster. */
  readonly kubectl: readonly string[]
  readonly accounts: readonly ServiceAccount[]
  readonly tenants: readonly Tenant[] | undefined
  /** The project of the GKE cluster that the ServiceAccounts come from. */
  readonly fromGke: string | undefined
  /** Whether only people who may grant roles can edit the manifests. */
  readonly trustAnnotations: boolean
}

export interface TrustPlan extends Pick<TrustRequest, 'site' | 'pool' | 'providerId' | 'shared'> {
  readonly issuer: string
  /** One line of JSON. Undefined if Google fetches the keys from the issuer. */
  readonly jwks: string | undefined
  readonly mapping: Readonly<Record<string, string>>
  readonly condition: string | undefined
  readonly bindings: readonly PlannedBinding[]
  /** What the annotations ask for and nothing vouches for. These are printed as comments. */
  readonly unvouched: readonly PlannedBinding[]
  /** If given, a binding is made only if this pool of GKE has its counterpart. */
  readonly gkePool: string | undefined
  /** The command that records in the cluster which keys Google has. */
  readonly recordKeys: string
  /** Who gets what, in words. */
  readonly summary: readonly string[]
  /** Lines to show as comments, above and below the rest. */
  readonly preface: readonly string[]
  readonly nextSteps: readonly string[]
  /** The chart's values, as lines of YAML. */
  readonly helmValues: readonly string[]
}

export const SERVICES = ['cloudresourcemanager', 'iam', 'iamcredentials', 'sts'].map(
  (name) => `${name}.googleapis.com`,
)

// Google's limits.
const KEY_FIELDS = ['kty', 'alg', 'use', 'kid', 'n', 'e', 'x', 'y', 'crv']
const ALGORITHMS = ['RS256', 'ES256']
const MAX_KEYS = 8
const MAX_SUBJECT_BYTES = 127

// The issuers of EKS, AKS and GKE are public and rotate their keys unasked, which would outdate an upload.
const ROTATING_ISSUER = /^(oidc[.-]eks\.[\w.-]+|[\w.-]+\.oic\.[\w.-]+|container\.googleapis\.com)$/
const NAMESPACE_CLAIM = "assertion['kubernetes.io']['namespace']"
const ACCOUNT_CLAIM = "assertion['kubernetes.io']['serviceaccount']['name']"

function checkedIssuer(issuer: unknown): string {
  if (typeof issuer === 'string' && /^https:\/\/[!-~]{1,1000}$/.test(issuer) && URL.canParse(issuer))
    return issuer
  throw new Failure(
    'denied',
    `the cluster's issuer is "${quotable(String(issuer))}", and Google takes only an https:// URL; ` +
      "set the API server's --service-account-issuer",
  )
}

function keysToUpload({ jwks }: IssuerKeys): IssuerKeys['jwks']['keys'] {
  const keys = (Array.isArray(jwks.keys) ? jwks.keys : []).filter(({ alg }) =>
    ALGORITHMS.includes(String(alg)),
  )
  if (keys.length === 0 || keys.length > MAX_KEYS) {
    throw new Failure(
      'denied',
      `the cluster publishes ${keys.length} keys for RS256 or ES256, and Google takes 1 to ${MAX_KEYS}; ` +
        "check the API server's --service-account-key-file",
    )
  }
  return keys
}

/** No claim of the pod is mapped, because the pods of one ServiceAccount share cached tokens. */
function mappingOf({ shared, providerId }: TrustRequest): Record<string, string> {
  return {
    'google.subject': 'assertion.sub',
    'attribute.namespace': NAMESPACE_CLAIM,
    'attribute.service_account_name': ACCOUNT_CLAIM,
    // A provider's ID is unique in its pool, and is Google's word, which no cluster can forge.
    ...(shared && {
      'attribute.cluster': `'${providerId}'`,
      'attribute.cluster_service_account': `'${providerId}:'+${NAMESPACE_CLAIM}+':'+${ACCOUNT_CLAIM}`,
    }),
  }
}

function memberOf(
  { shared, site, pool, providerId }: TrustRequest,
  provider: Provider,
  account: Named,
): string {
  if (!shared) return principalOf(provider, account)
  const value = `${providerId}:${account.namespace}:${account.name}`
  return `principalSet://${poolPath(site.projectNumber, pool)}/attribute.cluster_service_account/${value}`
}

/** The UID makes the API server refuse the patch if kubectl points at another cluster. */
function recordCommand({ kubectl, clusterUid }: TrustRequest, record: UploadRecord): string {
  const metadata = { uid: clusterUid, annotations: { [UPLOADED_KEYS_ANNOTATION]: JSON.stringify(record) } }
  const words = [
    ...kubectl,
    'patch',
    'namespace',
    'kube-system',
    '--type=merge',
    '-p',
    JSON.stringify({ metadata }),
  ]
  return words.map(shellWord).join(' ')
}

/** Whoever can edit a ServiceAccount writes its annotations, so something else has to vouch for them. */
function vouchedBy({ tenants, fromGke, trustAnnotations }: TrustRequest): string | undefined {
  if (fromGke !== undefined)
    return `each of these only if the same ServiceAccount has it in ${fixedPool(fromGke)}`
  if (tenants !== undefined) return 'these, which the tenants allow'
  return trustAnnotations ? "all that the ServiceAccounts' annotations ask for" : undefined
}

function summaryOf(request: TrustRequest, { bindings, leftOut }: BindingPlan): string[] {
  const granted = vouchedBy(request)
  const heading = granted
    ? `It grants ${granted}:`
    : 'Annotations ask for these, which are NOT granted. Check each, then give --trust-annotations or --tenants:'
  return [
    ...(bindings.length > 0 ? [heading] : []),
    ...bindings.map((binding) => `  ${describeBinding(binding)}`),
    ...(leftOut.length > 0 ? ['Left out:'] : []),
    ...leftOut.map((sentence) => `  ${sentence}`),
  ]
}

export const providerName = (projectNumber: string, pool: string, providerId: string): string =>
  `projects/${projectNumber}/locations/global/workloadIdentityPools/${pool}/providers/${providerId}`

export function planTrust(request: TrustRequest): TrustPlan {
  const { site, pool, providerId, shared, keys, cluster, accounts, tenants, fromGke } = request
  const name = providerName(site.projectNumber, pool, providerId)
  const provider = parseProvider(name)
  const member = (account: Named): string => memberOf(request, provider, account)
  const issuer = checkedIssuer(cluster.issuer)
  const upload = keys === 'upload' || (keys === 'auto' && !ROTATING_ISSUER.test(new URL(issuer).hostname))
  const uploaded = upload ? keysToUpload(cluster) : undefined
  const keyIds = uploaded?.map(({ kid }) => String(kid)) ?? 'discovered'
  const bindingPlan = planBindings(accounts, tenants, member)
  const isVouched = vouchedBy(request) !== undefined
  const helmValues = Object.entries({ provider: name, ...site }).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}: ${JSON.stringify(value)}`,
  )
  const tooLong = accounts.filter(
    ({ namespace, name }) => `system:serviceaccount:${namespace}:${name}`.length > MAX_SUBJECT_BYTES,
  )
  return {
    site,
    pool,
    providerId,
    shared,
    issuer,
    jwks: uploaded && JSON.stringify({ keys: uploaded }, ['keys', ...KEY_FIELDS]),
    mapping: mappingOf(request),
    condition: tenants && attributeCondition(tenants),
    bindings: isVouched ? bindingPlan.bindings : [],
    unvouched: isVouched ? [] : bindingPlan.bindings,
    helmValues,
    gkePool: fromGke && fixedPool(fromGke),
    recordKeys: recordCommand(request, { provider: provider.audience, keyIds, shared }),
    summary: summaryOf(request, bindingPlan),
    preface: [
      `Makes the Google project ${site.projectId} trust the ServiceAccounts of the cluster ${site.clusterName ?? issuer}.`,
      upload
        ? "It uploads the cluster's public keys. Whenever they change, print and apply this again."
        : "Google fetches the cluster's public keys from its issuer.",
      ...(tenants
        ? ["Google will admit only the tenants' namespaces. When those change, print and apply this again."]
        : []),
      ...(shared
        ? ['The pool is shared: a binding to a subject or a namespace reaches every cluster in it.']
        : []),
      ...tooLong.map(
        (account) =>
          `WARNING: Google refuses ${fullName(account)}, whose subject is over ${MAX_SUBJECT_BYTES} bytes.`,
      ),
    ],
    nextSteps: [
      'To grant a role to a ServiceAccount that is linked to no Google service account, name this member:',
      `  ${member({ namespace: 'NAMESPACE', name: 'NAME' })}`,
      '',
      'Helm values:',
      ...helmValues.map((line) => `  ${line}`),
    ],
  }
}

/** A line break in a line would end its comment. */
export const comments = (lines: readonly string[]): string =>
  lines.map((line) => `# ${line.replace(/\p{Cc}/gu, ' ')}`.trimEnd()).join('\n')
