// The commands that doctor prints as fixes.
import type { V1Container, V1DaemonSet, V1Namespace, V1ObjectMeta, V1Pod } from '@kubernetes/client-node'
import { shellWord } from '../../base/core/shell-word.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { flagValue } from '../common/installation.ts'
import { recordedSharing } from '../common/recorded-sharing.ts'

export function kubectl(
  { namespace = 'default' }: Pick<V1ObjectMeta, 'namespace'>,
  ...words: string[]
): string {
  return ['kubectl', '-n', namespace, ...words].map(shellWord).join(' ')
}

export const logOf = ({ metadata = {} }: V1Pod): string => kubectl(metadata, 'logs', `pod/${metadata.name}`)

const releaseOf = ({ metadata = {} }: V1DaemonSet | V1Pod): string =>
  [metadata.labels?.['app.kubernetes.io/instance'] ?? 'podmint', '-n', metadata.namespace ?? '']
    .map(shellWord)
    .join(' ')

/** With no setting, it puts back an object of the chart that was deleted. */
export function helmUpgrade(ofRelease: V1DaemonSet | V1Pod, setting?: string): string {
  const set = setting === undefined ? '' : ` --set ${shellWord(setting)}`
  return `helm upgrade ${releaseOf(ofRelease)} charts/podmint --reset-then-reuse-values${set}`
}

/** Not an upgrade, which Helm 4 refuses once someone else has edited a rule. */
export function restoreRbac(daemon: V1Pod): string {
  return `helm get manifest ${releaseOf(daemon)} | kubectl auth reconcile -f -`
}

/** `podmint setup gcp` for the daemon's provider. Undefined for GKE's and fleets' pools, which Google manages. */
function setupGcp(daemon: V1Container | undefined): string | undefined {
  const [, number, pool, id] =
    /projects\/(\d+)\/.*Pools\/([\w-]+)\/providers\/([\w-]+)$/.exec(flagValue(daemon, 'provider') ?? '') ?? []
  if (id === undefined) return undefined
  const project = shellWord(flagValue(daemon, 'project-id') ?? '')
  return `podmint setup gcp --project-id=${project} --project-number=${number} --pool=${pool} --provider-id=${id}`
}

/** Without --shared, the script would take from a shared pool's provider the attributes that its bindings name. */
export async function restoreProvider(
  api: KubeApi,
  daemon: V1Container | undefined,
): Promise<string | undefined> {
  const setup = setupGcp(daemon)
  if (setup === undefined) return undefined
  const kubeSystem = await api.request<V1Namespace>('/api/v1/namespaces/kube-system')
  const shared = recordedSharing(kubeSystem, flagValue(daemon, 'provider') ?? '')
  if (shared === undefined) return `${setup}  # add --shared if the provider was made with it`
  return shared ? `${setup} --shared` : setup
}

export function uploadKeys(daemon: V1Container | undefined): string | undefined {
  const setup = setupGcp(daemon)
  return setup && `${setup} --keys-only | bash`
}

export function injectFederation(daemon: V1Container | undefined): string {
  const provider = shellWord(flagValue(daemon, 'provider') || 'PROVIDER')
  const project = shellWord(flagValue(daemon, 'project-id') || 'PROJECT_ID')
  const custom = flagValue(daemon, 'audience')
  const audience = custom ? ` --audience=${shellWord(custom)}` : ''
  return `podmint inject --federation --provider=${provider} --project-id=${project}${audience} -f MANIFESTS | kubectl apply -f -`
}
