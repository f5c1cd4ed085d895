import type { V1Node } from '@kubernetes/client-node'
import { type Cancel, type Clock, HOUR } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { Mirror } from '../../base/core/identity.ts'
import { untilTrue } from '../../base/core/listeners.ts'
import type { Log, Metrics } from '../../base/core/telemetry.ts'
import type { Named } from '../../base/core/workload.ts'
import type { KubeClient, Reader } from '../../base/kube/client.ts'
import { reportMissingRecords } from './missing-records.ts'
import { RevocationsMirror } from './follow-revocations.ts'
import { followTenants, parseInChild } from './follow-tenants.ts'
import { FirstReads } from './watch/first-read.ts'
import { OwnNode } from './watch/own-node.ts'
import { paced } from './watch/paced.ts'
import {
  type WatchOptions,
  readPod,
  watchAccount,
  watchNode,
  watchPods,
  watchRevocations,
} from './watch/watches.ts'
import { type DirectoryOptions, PodDirectory } from '../../server/identity/directory.ts'

export interface ClusterOptions extends Pick<DirectoryOptions, 'witness' | 'hostCallers'> {
  readonly client: KubeClient
  /** Reads the pods, if not `client`. */
  readonly podClient?: Reader | undefined
  readonly nodeName: string
  /** No pod is served before this has resolved. If it fails, so does `synced`. */
  readonly checkNode?: ((node: V1Node) => Promise<void>) | undefined
  readonly tenantsFile?: string | undefined
  readonly tenantsCopy?: string | undefined
  /** The ConfigMap that `podmint revoke` writes. */
  readonly revocations?: Named | undefined
  readonly clock: Clock
  readonly log: Log
  readonly auditLog?: Log
  readonly metrics: Metrics
}

export interface ClusterView {
  readonly directory: PodDirectory
  readonly ownNode: OwnNode
  /**
   * Waits out an unreachable API server, and tenants or revocations that cannot be used. Fails if the node
   * does not exist or the daemon goes on lacking a right.
   */
  readonly synced: Promise<void>
  /** Why the administrator's latest tenants or revocations are not in force. */
  readonly fault: () => Failure | undefined
  close(): void
}

/** Follows this node, its pods and their ServiceAccounts, and the tenants and revocations that restrict those. */
export function followCluster(options: ClusterOptions): ClusterView {
  const { client, podClient = client, nodeName, clock, log, auditLog = log, metrics } = options
  const failures = metrics.counter(
    'podmint_watch_failures_total',
    'Lists and watches of the API server that failed.',
  )
  const watching: WatchOptions = {
    client,
    clock,
    onFailure({ message }) {
      failures.value++
      log.warn({ reason: message }, 'the API server could not be followed; retrying')
    },
  }
  const forAccounts = { ...watching, client: paced(client) }
  const forPods = { ...watching, client: paced(podClient) }
  const directory = new PodDirectory({
    witness: options.witness,
    hostCallers: options.hostCallers,
    clock,
    metrics,
    followAccount: (account, mirror) => watchAccount(forAccounts, account, mirror),
    readPod: (name, onRead) => readPod(forPods, name, onRead, nodeName),
  })
  const stops: Cancel[] = []

  const ownNode = new OwnNode()
  const closed = new AbortController()
  const first = new FirstReads(clock)
  const follow = <N, T>(
    watch: (options: WatchOptions, name: N, mirror: Mirror<T>) => Cancel,
    name: N,
    reader: Reader,
    target: Mirror<T>,
  ): Promise<readonly T[]> =>
    first.list(target, (mirror, alsoTell) => {
      const onFailure = (failure: Failure): void => {
        watching.onFailure(failure)
        alsoTell(failure)
      }
      stops.push(watch({ client: reader, clock, onFailure }, name, mirror))
    })
  const followPods = async (): Promise<void> => {
    if (closed.signal.aborted) return
    await follow(watchPods, nodeName, podClient, directory)
    if (options.witness) stops.push(reportMissingRecords(() => directory.unwitnessed, clock, log))
  }
  const followNode = async (): Promise<void> => {
    const [node] = await follow(watchNode, nodeName, client, ownNode)
    if (node !== undefined) return options.checkNode?.(node)
    throw new Failure(
      'invalid',
      `--node-name: the cluster has no node named ${nodeName}; see kubectl get nodes`,
    )
  }
  const readClusterUid = async (): Promise<void> =>
    ownNode.setClusterUid(await first.clusterUid(client, closed.signal))

  const faults: ClusterView['fault'][] = []
  const followRestrictions = async (): Promise<void> => {
    const { tenantsFile: file, tenantsCopy: copy, revocations: configMap } = options
    if (file !== undefined) {
      const { stop, problem } = followTenants({
        file,
        copy,
        parse: parseInChild,
        onRead: (tenants) => directory.restrict({ tenants }),
        clock,
        log,
        metrics,
      })
      stops.push(stop)
      faults.push(problem)
    }
    if (configMap !== undefined) {
      const mirror = new RevocationsMirror({
        onRead: (revocations) => directory.restrict({ revocations }),
        nodeName,
        log,
        auditLog,
        metrics,
      })
      faults.push(() => mirror.problem)
      await follow(watchRevocations, configMap, client, mirror)
    }
    while (directory.blocked) await untilTrue(() => !directory.blocked, directory, clock, HOUR)
  }

  const nodeAndPods = options.checkNode ? [followNode().then(followPods)] : [followNode(), followPods()]
  return {
    directory,
    ownNode,
    synced: Promise.all([followRestrictions(), ...nodeAndPods, readClusterUid()]).then(() => {}),
    fault: () => faults.map((fault) => fault()).find(Boolean),
    close() {
      closed.abort()
      for (const stop of stops) stop()
      // Ends the watches of the pods' accounts.
      directory.replace([])
    },
  }
}
