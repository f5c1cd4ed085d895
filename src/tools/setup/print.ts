import type { V1Container, V1Namespace } from '@kubernetes/client-node'
import { Failure } from '../../base/core/failure.ts'
import { installedTenants } from '../common/installed-tenants.ts'
import { recordedSharing } from '../common/recorded-sharing.ts'
import { readTenants } from '../../server/identity/tenants-file.ts'
import type { Tenant } from '../../server/identity/tenants.ts'
import type { KubeApi, KubeReply } from '../../base/kube/api.ts'
import { containerOf, findInstallation, flagValue } from '../common/installation.ts'
import { readIssuerKeys } from '../../base/kube/issuer.ts'
import { type ManifestOptions, readManifests } from '../manifests/manifests.ts'
import { type ClusterChoice, withUserApi } from '../../base/kube/user-api.ts'
import { gcloudScript, keysOnlyScript } from './gcloud-script.ts'
import { terraform } from './terraform.ts'
import { type TrustRequest, planTrust, providerName } from './trust-plan.ts'

const FORMS = { gcloud: gcloudScript, keysOnly: keysOnlyScript, terraform }

export interface GcpOptions extends Pick<
  TrustRequest,
  'site' | 'shared' | 'keys' | 'fromGke' | 'trustAnnotations'
> {
  readonly cluster: ClusterChoice
  readonly pool: string | undefined
  readonly providerId: string | undefined
  readonly manifests: readonly string[]
  readonly manifestOptions: ManifestOptions
  readonly tenantsFile: string | undefined
  readonly form: keyof typeof FORMS
}

/** Cluster names and issuers repeat, as on any two kind clusters. The UID of kube-system does not. */
function clusterId(kubeSystem: KubeReply<V1Namespace>): string {
  const uid = kubeSystem.ok ? (kubeSystem.body.metadata?.uid ?? '') : ''
  const digits = uid.replace(/[^0-9a-f]/g, '').slice(0, 12)
  if (digits !== '') return `k8s-${digits}`
  const cause = kubeSystem.ok ? 'it has no UID' : kubeSystem.message
  throw new Failure(
    'denied',
    `cannot read the namespace kube-system (${cause}); give --pool and --provider-id`,
  )
}

interface Installed {
  readonly daemon?: V1Container | undefined
  readonly tenants?: readonly Tenant[] | undefined
}

/**
 * With these, a rerun keeps the cluster's name and grants no more than the daemons allow. A user who may not
 * read them gets a warning.
 */
async function readInstalled(api: KubeApi, needsTenants: boolean, notes: string[]): Promise<Installed> {
  try {
    const installation = await findInstallation(api)
    if (installation?.isConfirmed === false)
      throw new Failure(
        'denied',
        'you may not read the ClusterRoleBinding podmint, which tells whose they are',
      )
    const tenants = installation && needsTenants ? await installedTenants(api, installation) : undefined
    return { daemon: containerOf(installation?.daemonSet), tenants }
  } catch (error) {
    if (!(error instanceof Failure && error.kind === 'denied')) throw error
    notes.push(
      `podmint: warning: the installed tenants and cluster name are not used, because ${error.message}`,
    )
    return {}
  }
}

export interface GoogleSetup {
  readonly text: string
  readonly helmValues: string
  /** For stderr. */
  readonly notes: string[]
}

export function googleSetup(options: GcpOptions): Promise<GoogleSetup> {
  const { cluster: choice, site, shared, keys, fromGke, form } = options
  const { accounts, unfilled = [] } = readManifests(options.manifests, options.manifestOptions)
  const givenTenants = options.tenantsFile === undefined ? undefined : readTenants(options.tenantsFile)
  return withUserApi(choice, async (api) => {
    const notes: string[] = []
    const cluster = await readIssuerKeys(api)
    const kubeSystem = await api.request<V1Namespace>('/api/v1/namespaces/kube-system')
    const installed = form === 'keysOnly' ? {} : await readInstalled(api, givenTenants === undefined, notes)
    const pool = options.pool ?? clusterId(kubeSystem)
    const providerId = options.providerId ?? clusterId(kubeSystem)
    const plan = planTrust({
      site: {
        ...site,
        clusterName: site.clusterName ?? flagValue(installed.daemon, 'cluster-name'),
        clusterLocation: site.clusterLocation ?? flagValue(installed.daemon, 'cluster-location'),
      },
      pool,
      providerId,
      // An upload of keys leaves the provider's mapping as it is, and so the record of it too.
      shared:
        form === 'keysOnly'
          ? recordedSharing(kubeSystem, providerName(site.projectNumber, pool, providerId))
          : shared,
      keys,
      cluster,
      clusterUid: kubeSystem.ok ? kubeSystem.body.metadata?.uid : undefined,
      kubectl: [
        'kubectl',
        ...(choice.kubeconfig === undefined ? [] : [`--kubeconfig=${choice.kubeconfig}`]),
        ...(choice.context === undefined ? [] : [`--context=${choice.context}`]),
      ],
      accounts: [...accounts, ...unfilled],
      tenants: form === 'keysOnly' ? undefined : (givenTenants ?? installed.tenants),
      trustAnnotations: options.trustAnnotations,
      fromGke,
    })
    return {
      text: FORMS[form](plan),
      helmValues: `${plan.helmValues.join('\n')}\n`,
      notes: [...notes, ...plan.summary],
    }
  })
}
