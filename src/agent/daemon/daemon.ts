import manifest from '../../../package.json' with { type: 'json' }
import { type Endpoint, formatEndpoint } from '../../base/core/address.ts'
import { HOUR, systemClock as clock } from '../../base/core/clock.ts'
import type { Log } from '../../base/core/telemetry.ts'
import type { HeldTokens } from '../../base/core/tokens.ts'
import type { Workload } from '../../base/core/workload.ts'
import { GoogleExchanger } from '../../base/google/exchanger.ts'
import { METADATA_PORT } from '../../base/google/metadata-redirect.ts'
import { nameCheck, startNameProbe } from '../../base/google/name-probe.ts'
import { HttpClient } from '../../base/io/http.ts'
import { readyFile } from '../../base/io/ready-file.ts'
import { untilStopped } from '../../base/io/signals.ts'
import { KubeClient } from '../../base/kube/client.ts'
import { clusterDnsServer } from '../../base/kube/cluster-dns.ts'
import { daemonConfig } from '../../base/kube/config.ts'
import { readIssuerKeys } from '../../base/kube/issuer.ts'
import { TokenRequester } from '../../base/kube/token-request.ts'
import { limitedLog } from '../../base/telemetry/limited-log.ts'
import { createLog } from '../../base/telemetry/log.ts'
import { PrometheusMetrics } from '../../base/telemetry/metrics.ts'
import { reportProcess } from './process-metrics.ts'
import { exchangingSource } from '../../server/broker/source.ts'
import { startAdmin } from '../../server/connections/admin.ts'
import { type GoogleSide, type OpenGoogleSide, remoteGoogleSide } from '../../server/google-side.ts'
import { podOfSocket } from './host-network/pod-of-socket.ts'
import { CniCache } from '../cni-cache/cni-cache.ts'
import { type Server, createServer } from '../../server/server.ts'
import { showBootGuard } from '../intercept/boot-guard.ts'
import { watchMounts } from '../intercept/cni-mount.ts'
import type { Interception } from '../intercept/interception.ts'
import { type PodClient, actingAsNode } from './as-node.ts'
import { type ClusterView, followCluster } from './cluster.ts'
import { denialEvents } from './denial-events.ts'
import { type KeptSettingsOptions, recordSettings, refuseLostSettings } from './kept-settings.ts'
import { interceptNode, startAdminInTurn } from './node-interception.ts'
import { keepNodeMarked } from './node-marks.ts'
import type { DaemonOptions } from './options.ts'
import { OwnExchange } from './own-exchange.ts'
import { ownPodOf } from './own-pod.ts'
import { publishUnlinkedPods } from './pod-links.ts'
import { Readiness } from './readiness.ts'
import { statusReporter } from './status.ts'
import { askWhatIsHeld, checkIamCredentials, proveFitToServe } from './succession.ts'
import { watchUploadedKeys } from './uploaded-keys.ts'

// The kubelet renews the daemon's token only when it is old, and not when its signing key is withdrawn.
const ADVICE_ON_401 =
  "; the daemon's own token is no longer valid, as after a signing key was retired: restart the daemons"

/** What every task is given. */
interface Daemon {
  readonly options: DaemonOptions
  readonly client: KubeClient
  /** Reads the node's pods and asks for their tokens. */
  readonly podClient: PodClient
  /** Undefined if the daemon does not run in a pod. */
  readonly ownPod: Workload | undefined
  readonly readiness: Readiness
  readonly log: Log
  /** For the lines about each token, which --log-level does not silence. */
  readonly auditLog: Log
  readonly metrics: PrometheusMetrics
  /** Fires when the daemon is told to stop. */
  readonly signal: AbortSignal
  /** Registers a task's clean-up. They run one at a time, the latest first. */
  readonly onStop: (cleanUp: () => unknown) => void
}

/** Runs until SIGTERM or SIGINT, then drains. `embed` is called if the options name no STS. */
export async function runDaemon(options: DaemonOptions, embed: OpenGoogleSide): Promise<void> {
  const stopped = untilStopped()
  const stopping = new AbortController()
  const cleanUps: (() => unknown)[] = []
  const daemon = await connect(options, stopping.signal, (cleanUp) => cleanUps.push(cleanUp))

  const google = await openGoogleSide(daemon, embed)
  const adminListen = await serveProbesAndMetrics(daemon, () => server.cache.heldTokens())
  const witness = readCniCache(daemon)
  const cluster = followNodeAndPods(daemon, witness)
  const ownExchange = keepCheckingExchanges(daemon, google)
  const server = createMetadataServer(daemon, google, cluster, ownExchange)
  const opening = openToPods(daemon, { google, witness, cluster, ownExchange, server, adminListen })

  const endpoint = await Promise.race([opening, stopped.then(() => undefined)])
  if (endpoint !== undefined) {
    reportReady(daemon, google, { listen: formatEndpoint(endpoint), adminListen })
    markNodeAsServed(daemon, cluster)
    checkSigningKeys(daemon, google)
    checkMetadataName(daemon)
    await stopped
  }

  daemon.readiness.waitFor('draining')
  daemon.log.info({}, 'draining')
  stopping.abort()
  for (const cleanUp of cleanUps.toReversed()) await cleanUp()
}

async function connect(
  options: DaemonOptions,
  signal: AbortSignal,
  onStop: Daemon['onStop'],
): Promise<Daemon> {
  const readiness = new Readiness(readyFile(options.readyFile))
  // While the daemon waits for the API server or for a port, it may have no open handle that keeps Node running.
  const alive = setInterval(() => {}, HOUR)
  onStop(() => clearInterval(alive))

  const client = new KubeClient(daemonConfig(options.kubeconfig), clock)
  onStop(() => client.close())
  const ownPod = ownPodOf(await client.checkCredentials())
  if (ownPod !== undefined) client.adviceOn401 = ADVICE_ON_401
  const podClient = options.impersonateNode
    ? actingAsNode(client, options.nodeName, options.impersonateGroups)
    : client

  const log = limitedLog(await createLog(options.logLevel), clock)
  const auditLog = await createLog('info')
  const metrics = new PrometheusMetrics()
  return { options, client, podClient, ownPod, readiness, log, auditLog, metrics, signal, onStop }
}

async function openGoogleSide(daemon: Daemon, embed: OpenGoogleSide): Promise<GoogleSide> {
  const { options, client, log, metrics, onStop } = daemon
  const { site, provider, stsUrl, iamCredentialsUrl } = options
  const side = { site, provider, stsUrl, iamCredentialsUrl, issuerKeys: () => readIssuerKeys(client), log }
  const google = remoteGoogleSide(side) ?? (await embed(side))
  onStop(() => google.close())
  reportProcess(metrics, { mode: google.mode, version: manifest.version })
  return google
}

/** Gives the address that it listens on. */
async function serveProbesAndMetrics(daemon: Daemon, heldTokens: () => HeldTokens): Promise<string> {
  const { options, readiness, log, metrics, signal, onStop } = daemon
  if (options.intercepts) showBootGuard(metrics, options.bootGuardReport)
  const settings = { endpoint: options.adminListen, metrics, heldTokens, notReady: () => readiness.problem }
  const admin = await (options.intercepts ? startAdminInTurn(settings, log, signal) : startAdmin(settings))
  onStop(admin.close)
  return formatEndpoint(admin.endpoint)
}

function readCniCache({ options, log, onStop }: Daemon): CniCache {
  const witness = new CniCache({ folder: options.cniCache, clock, log })
  onStop(() => witness.close())
  if (options.intercepts) onStop(watchMounts(witness.folders, clock, log))
  return witness
}

function followNodeAndPods(daemon: Daemon, witness: CniCache): ClusterView {
  const { options, client, podClient, log, metrics, onStop } = daemon
  const cluster = followCluster({
    client,
    podClient,
    nodeName: options.nodeName,
    witness,
    hostCallers: options.hostNetworkPods ? podOfSocket : undefined,
    tenantsFile: options.tenantsFile,
    tenantsCopy: options.tenantsCopy,
    revocations: options.revocations,
    auditLog: daemon.auditLog,
    checkNode: options.intercepts ? (node) => refuseLostSettings(nodeAccess(daemon), node) : undefined,
    clock,
    log,
    metrics,
  })
  onStop(() => cluster.close())
  daemon.readiness.failWhile(() => cluster.directory.blocked?.message)
  // `openToPods` awaits this later, once interception is able to undo its changes.
  cluster.synced.catch(() => {})
  return cluster
}

function keepCheckingExchanges(daemon: Daemon, { provider, upstreams }: GoogleSide): OwnExchange | undefined {
  const { podClient, ownPod, log, metrics, onStop } = daemon
  if (ownPod === undefined) return undefined
  // Not the server's client: on a busy node its open connections would hide that no new one can be made.
  const http = new HttpClient()
  onStop(() => http.close())
  const exchanger = new GoogleExchanger({ ...upstreams, provider, http, clock })
  const source = exchangingSource(new TokenRequester(podClient), exchanger, provider.tokenAudience)
  const ownExchange = new OwnExchange({ source, ownPod, clock, log, metrics })
  onStop(() => ownExchange.close())
  void ownExchange.check()
  return ownExchange
}

function createMetadataServer(
  daemon: Daemon,
  google: GoogleSide,
  cluster: ClusterView,
  ownExchange: OwnExchange | undefined,
): Server {
  const { options, client, podClient, ownPod, log, metrics, onStop } = daemon
  const { nodeName, passThroughNamespaces: namespaces } = options
  const [host = ''] = options.metadataAddresses
  const about = { mode: google.mode, version: manifest.version, revision: options.revision }
  const server = createServer({
    site: options.site,
    mode: google.mode,
    provider: google.provider,
    upstreams: google.upstreams,
    maxConnections: options.maxConnections,
    allowHosts: options.allowHosts,
    tokenCache: options.tokenCache,
    passThrough: namespaces && { namespaces, target: { host, port: METADATA_PORT } },
    identifier: cluster.directory,
    instances: cluster.ownNode,
    issuer: new TokenRequester(podClient),
    onDenied: denialEvents({ api: client, nodeName, clock, log }),
    onMinted: () => ownExchange?.noteSuccess(),
    status: statusReporter({ about, ownPod, ownExchange, findFault: cluster.fault, clock, metrics }),
    auditTrail: { log: daemon.auditLog, nodeName },
    clock,
    log,
    metrics,
  })
  onStop(() => server.drain())
  cluster.directory.observe(server.observer)
  return server
}

interface Parts {
  readonly google: GoogleSide
  readonly witness: CniCache
  readonly cluster: ClusterView
  readonly ownExchange: OwnExchange | undefined
  readonly server: Server
  readonly adminListen: string
}

/**
 * Resolves, with where requests arrive, once they can be served. Listening does not wait for the API server,
 * since a client whose first probe fails never looks for a metadata server again.
 */
async function openToPods(daemon: Daemon, parts: Parts): Promise<Endpoint | undefined> {
  const { options, log } = daemon
  const direct = options.listen && (await parts.server.listen(options.listen)).endpoint
  if (direct) log.info({ listen: formatEndpoint(direct), adminListen: parts.adminListen }, 'listening')
  const interception = options.intercepts ? await intercept(daemon, parts) : undefined
  await parts.cluster.synced
  return direct ?? interception?.endpoint
}

async function intercept(daemon: Daemon, parts: Parts): Promise<Interception> {
  const { google, witness, cluster, server } = parts
  const { options, readiness, log, metrics, signal, onStop } = daemon
  const { mode } = google
  const interception = await interceptNode(cluster, server, {
    metadataAddresses: options.metadataAddresses,
    skippedGuards: options.skippedGuards,
    admitsNode: options.hostNetworkPods,
    passThrough: options.passThroughNamespaces,
    podLinks: options.podLinks,
    mode,
    modeIsChosen: mode === 'google' || options.offline,
    sandboxes: witness,
    untilFitToTakeOver: (givenUp) => proveBeforeTakeover(daemon, parts, givenUp),
    onAddressAdded: () => readiness.writeReadyFile(),
    clock,
    log,
    metrics,
    signal,
  })
  onStop(interception.stepAside)
  if (options.podLinks) onStop(publishUnlinkedPods(cluster.directory))
  readiness.dependOn(interception)
  return interception
}

async function proveBeforeTakeover(daemon: Daemon, parts: Parts, signal: AbortSignal): Promise<void> {
  const { options, client, log } = daemon
  const { google, cluster, ownExchange, server } = parts
  if (options.forceTakeover || ownExchange === undefined) {
    const reason = options.forceTakeover ? '--force-takeover' : 'the daemon does not run in a pod'
    return log.warn({ reason }, 'taking over without proof that exchanges work')
  }
  const { nodeName } = options
  const writeEvent = denialEvents({ api: client, nodeName, clock, log, reason: 'NotTakingOver' })
  await proveFitToServe(
    {
      checkExchange: () => ownExchange.check(),
      checkIamCredentials: (...link) =>
        checkIamCredentials({ ...google.upstreams, provider: google.provider, clock }, ...link),
      workloads: () => cluster.directory.workloads(),
      heldByOldDaemon: () => askWhatIsHeld(options.adminListen),
      prefetch: (workload, wants) => server.cache.prefetch(workload, wants),
      explain: (failure) => writeEvent(ownExchange.pod, failure),
      clock,
      log,
    },
    signal,
  )
}

function reportReady({ readiness, log }: Daemon, google: GoogleSide, addresses: object): void {
  readiness.markStarted()
  log.info(
    { ...addresses, mode: google.mode, provider: google.provider.audience, stsUrl: google.upstreams.stsUrl },
    google.embedded ? 'ready, offline: every exchange and impersonation succeeds' : 'ready',
  )
}

function nodeAccess({ options, client, podClient, ownPod, log, signal }: Daemon): KeptSettingsOptions {
  const { nodeName } = options
  return { options, api: client, podClient, ownPod: ownPod?.pod, nodeName, clock, log, signal }
}

function markNodeAsServed(daemon: Daemon, { ownNode }: ClusterView): void {
  if (!daemon.options.intercepts) return
  void recordSettings(nodeAccess(daemon), ownNode.node)
  keepNodeMarked(nodeAccess(daemon), ownNode)
}

function checkSigningKeys({ client, log, metrics, onStop }: Daemon, { mode, provider }: GoogleSide): void {
  if (mode === 'google')
    onStop(watchUploadedKeys({ api: client, provider: provider.audience, clock, log, metrics }))
}

function checkMetadataName({ options, log, metrics, onStop }: Daemon): void {
  const dnsServer = clusterDnsServer(options.clusterDns)
  if (dnsServer === undefined) return
  onStop(startNameProbe({ check: nameCheck(dnsServer, options.metadataAddresses), clock, log, metrics }))
}
