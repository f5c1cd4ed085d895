// Which nodes have a daemon that serves.
import type { V1Container, V1Node, V1Pod } from '@kubernetes/client-node'
import { quotable } from '../../base/core/failure.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { type Installation, chartLabels, containerOf, flagValue } from '../common/installation.ts'
import { listPaged } from '../../base/kube/list-pages.ts'
import { corePath } from '../common/core-path.ts'
import type { UserApi } from '../../base/kube/user-api.ts'
import { type CheckResult, broken, ok, someOf, warning } from './check-result.ts'
import { lastFailure } from './daemon-log.ts'
import { helmUpgrade, injectFederation, kubectl, logOf } from './fixes.ts'

const MAX_LOGS_READ = 10

export const nodeOf = ({ spec }: V1Pod): string => spec?.nodeName ?? '(none yet)'

/** The pods of one of the chart's DaemonSets, on one node or on all, without those that are being deleted. */
export async function listPods(
  api: KubeApi,
  { namespace }: Installation,
  component: 'daemon' | 'image-pulls',
  node: string | undefined,
): Promise<V1Pod[]> {
  const selectors = { ...chartLabels(component), ...(node && { fieldSelector: `spec.nodeName=${node}` }) }
  const pods: V1Pod[] = []
  for await (const pod of listPaged<V1Pod>(api, corePath('pods', namespace), selectors)) {
    // About half of a pod's size, and there may be 5,000 pods.
    delete pod.metadata?.managedFields
    if (!pod.metadata?.deletionTimestamp) pods.push(pod)
  }
  return pods
}

export const isReady = ({ status }: V1Pod): boolean =>
  status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') === true

export const isRemoving = (container: V1Container | undefined): boolean =>
  flagValue(container, 'uninstall') === 'true'

/** One for each node that has one. A daemon that is cleaning its node is ready too, and serves nobody. */
export function servingDaemons(daemons: readonly V1Pod[]): V1Pod[] {
  const serving = daemons.filter((daemon) => isReady(daemon) && !isRemoving(daemon.spec?.containers[0]))
  return [...new Map(serving.map((daemon) => [nodeOf(daemon), daemon])).values()]
}

/** Why a container of the pod is not running, in the kubelet's words. */
export function waitingReason({ status }: V1Pod): string | undefined {
  const { reason, message } =
    status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting ?? status ?? {}
  return [reason, message].filter(Boolean).join(': ') || undefined
}

/** Why a pod will not become ready by itself. Undefined for one that may only be starting. */
function failureOf(pod: V1Pod): string | undefined {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {}
  for (const { ready, state, lastState } of [...initContainerStatuses, ...containerStatuses]) {
    if (ready) continue
    const ended = state?.terminated ?? lastState?.terminated
    const waiting = state?.waiting?.reason ?? ''
    const lastLine = ended?.message?.trim().split('\n').at(-1)
    if (ended?.exitCode)
      return `${waiting || 'it exited'}: ${quotable(lastLine || ended.reason || `status ${ended.exitCode}`)}`
    if (/Err|BackOff|Invalid/.test(waiting)) return quotable(`${waiting} ${state?.waiting?.message ?? ''}`)
  }
  return undefined
}

export async function notReady(api: UserApi, what: string, pod: V1Pod): Promise<CheckResult> {
  const { metadata = {}, status } = pod
  const hasLog = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])].some(
    ({ state, restartCount }) => !state?.waiting || restartCount > 0,
  )
  const why = failureOf(pod) ?? waitingReason(pod) ?? (await lastFailure(api, pod)) ?? 'it may be starting'
  return broken(
    `${what} on node ${nodeOf(pod)} is not ready (${why})`,
    hasLog ? logOf(pod) : kubectl(metadata, 'describe', `pod/${metadata.name}`),
  )
}

export const NOT_INSTALLED = broken(
  'podmint is not installed',
  'helm install podmint charts/podmint -n podmint --create-namespace',
)

/** Adds that the DaemonSet may not be podmint's, if this user cannot tell. */
export function unlessLookAlike(
  { isConfirmed, namespace, daemonSet }: Installation,
  result: CheckResult,
): CheckResult {
  if (isConfirmed) return result
  const doubt =
    `you may not get the ClusterRoleBinding podmint, so doctor cannot tell ${namespace}/${daemonSet.metadata?.name} ` +
    "from a tenant's look-alike. The other steps assume that it is podmint's"
  return {
    ...result,
    status: result.status === 'broken' ? 'broken' : 'unknown',
    detail: `${result.detail}; ${doubt}`,
  }
}

/** `daemons` are those of `node` if it is given, else all. */
export async function checkDaemons(
  api: UserApi,
  { daemonSet }: Installation,
  daemons: readonly V1Pod[],
  node: string | undefined,
): Promise<CheckResult> {
  const { metadata = {}, status } = daemonSet
  if (isRemoving(containerOf(daemonSet)))
    return broken('podmint is set to take itself off every node', helmUpgrade(daemonSet, 'uninstall=false'))

  const serving = servingDaemons(daemons)
  const served = new Set(serving.map(nodeOf))
  const unserved = daemons.filter((daemon) => !served.has(nodeOf(daemon)))
  const sick = unserved.find((daemon) => !isReady(daemon))
  if (sick !== undefined) {
    const nodes = [...new Set(unserved.map(nodeOf))]
    const result = await notReady(api, 'the daemon', sick)
    const others = nodes.filter((name) => name !== nodeOf(sick))
    const also = others.length > 0 ? `; no daemon serves ${someOf(others)} either` : ''
    return { ...result, detail: result.detail + also, nodes }
  }
  const describe = kubectl(metadata, 'describe', `daemonset/${metadata.name}`)
  if (unserved.length > 0)
    return broken(`the daemon on ${someOf(unserved.map(nodeOf))} is still the one that uninstalls`, describe)

  if (node !== undefined && serving.length === 0) {
    return broken(
      `no daemon runs on node ${node}. If one should, see the chart's nodeSelector and affinity; ` +
        'where none can, as on Windows, Fargate or a virtual node, let the pod federate by itself',
      injectFederation(containerOf(daemonSet)),
    )
  }
  if (serving.length === 0)
    return broken('no daemon runs on any node: see the nodeSelector, the affinity and the events', describe)
  const wanted = status?.desiredNumberScheduled ?? 0
  if (node === undefined && serving.length < wanted)
    return broken(`only ${serving.length} of ${wanted} daemons are ready`, describe)
  const ready = node === undefined ? `${serving.length} of ${wanted} ready` : `ready on node ${node}`

  // In a rollout a node has two daemons, and probes reach the old one.
  const successors = daemons.filter((daemon) => !isReady(daemon))
  for (const successor of successors.slice(0, MAX_LOGS_READ)) {
    if (failureOf(successor) ?? (await lastFailure(api, successor)))
      return notReady(api, 'a rollout is stuck, and the old daemon serves on: the new one', successor)
  }
  const updated = status?.updatedNumberScheduled ?? 0
  const noticed = status?.observedGeneration === metadata.generation
  if (successors.length === 0 && noticed && updated >= wanted) return ok(ready)
  return warning(
    `${ready}, but a rollout is under way, so this report may be of the old daemons`,
    kubectl(metadata, 'rollout', 'status', `daemonset/${metadata.name}`),
  )
}

/** Says which nodes the rest of the report is not about. */
export async function checkCoverage(
  api: KubeApi,
  { daemonSet }: Installation,
  daemons: readonly V1Pod[],
  maxNodes: number,
): Promise<CheckResult> {
  const withDaemon = new Set(daemons.map(nodeOf))
  const without: string[] = []
  for await (const { metadata } of listPaged<V1Node>(api, '/api/v1/nodes')) {
    if (!withDaemon.has(metadata?.name ?? '')) without.push(metadata?.name ?? '')
  }
  const serving = servingDaemons(daemons).length
  const sampled =
    serving > maxNodes ? `only ${maxNodes} of ${serving} nodes are probed, chosen at random` : ''
  if (without.length > 0) {
    const detail = `no daemon runs on ${someOf(without)}, so pods there get no token unless they federate`
    const result = warning(
      [detail, sampled].filter(Boolean).join('; '),
      injectFederation(containerOf(daemonSet)),
    )
    return { ...result, nodes: without }
  }
  if (sampled) return warning(sampled, `podmint doctor --max-nodes=${serving}`)
  return ok("the daemon's DaemonSet covers every node")
}
