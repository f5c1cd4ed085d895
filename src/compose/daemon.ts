import manifest from '../../package.json' with { type: 'json' }
import { type Endpoint, formatEndpoint } from '../core/address.ts'
import { type Cancel, type Clock, MINUTE, systemClock } from '../core/clock.ts'
import { type Provider, type Site, providerFor } from '../core/provider.ts'
import type { Log } from '../core/telemetry.ts'
import { type UpstreamChoice, type Upstreams, googleUpstreams, offlineUpstreams } from '../core/upstreams.ts'
import { untilStopped } from '../io/signals.ts'
import { KubeClient } from '../kube/client.ts'
import { daemonConfig } from '../kube/config.ts'
import { denialEvents } from '../kube/denial-events.ts'
import { readIssuerKeys } from '../kube/issuer.ts'
import { TokenRequester } from '../kube/token-request.ts'
import { startAdmin } from '../telemetry/admin.ts'
import { limitedLog } from '../telemetry/limited-log.ts'
import { createLog } from '../telemetry/log.ts'
import { PrometheusMetrics } from '../telemetry/metrics.ts'
import { reportProcess } from '../telemetry/process-metrics.ts'
import { CniCache } from '../workloads/cni-cache.ts'
import type { PodDirectory } from '../workloads/directory.ts'
import { followCluster } from './cluster.ts'
import { type ServerOptions, createServer } from './server.ts'

export interface DaemonOptions
  extends UpstreamChoice, Pick<ServerOptions, 'maxConnections' | 'allowHosts' | 'tokenCache'> {
  readonly site: Site
  readonly provider: Provider | undefined
  readonly kubeconfig: string | undefined
  readonly nodeName: string
  readonly listen: Endpoint
  readonly adminListen: Endpoint
  readonly cniCache: string
  readonly logLevel: string
}

/** A node without a witness is safe only up to the API's lag, so its operator has to hear of it. */
function reportMissingWitness(directory: PodDirectory, folder: string, clock: Clock, log: Log): Cancel {
  let cancel: Cancel = () => {}
  const check = (): void => {
    const pods = directory.unwitnessed
    if (pods === 0) cancel = clock.after(MINUTE, check)
    else
      log.warn(
        { folder, pods },
        'the CNI cache does not know these pods: first requests wait for the API server; check --cni-cache',
      )
  }
  check()
  return () => cancel()
}

/** Runs until SIGTERM or SIGINT, then drains. */
export async function runDaemon(options: DaemonOptions): Promise<void> {
  const { site, nodeName } = options
  const stopped = untilStopped()
  const clock = systemClock
  const mode = options.provider === undefined ? 'offline' : 'google'
  const provider = providerFor(site, options.provider)
  const named = mode === 'google' ? googleUpstreams(options) : offlineUpstreams(options)
  const client = new KubeClient(daemonConfig(options.kubeconfig), clock)
  await client.checkCredentials()
  const log = limitedLog(await createLog(options.logLevel), clock)
  const metrics = new PrometheusMetrics()
  reportProcess(metrics, { mode, version: manifest.version })

  const witness = new CniCache({ folder: options.cniCache, clock, log })
  let notReady: string | undefined = 'waiting for the API server'
  const admin = await startAdmin({ endpoint: options.adminListen, metrics, notReady: () => notReady })

  const embed = async (): Promise<{ url: string; close(): Promise<void> }> => {
    const { startEmulator } = await import('./emulator.ts')
    return startEmulator({
      endpoint: { host: '127.0.0.1', port: 0 },
      site,
      cluster: () => readIssuerKeys(client),
      log,
      clock,
    })
  }
  const emulator = named === undefined ? await embed() : undefined
  const upstreams: Upstreams = named ?? {
    stsUrl: emulator?.url ?? '',
    iamCredentialsUrl: emulator?.url ?? '',
  }

  const cluster = followCluster({ client, nodeName, witness, clock, log, metrics })
  const server = createServer({
    ...options,
    mode,
    provider,
    upstreams,
    identifier: cluster.directory,
    instances: cluster.ownNode,
    issuer: new TokenRequester(client),
    onDenied: denialEvents({ api: client, nodeName, clock, log }),
    clock,
    log,
    metrics,
  })
  cluster.directory.observe(server.observer)

  // Listening does not wait for the API server: one failed probe makes a client give up for good.
  const listening = server.listen(options.listen).then(({ endpoint }) => {
    const addresses = { listen: formatEndpoint(endpoint), adminListen: formatEndpoint(admin.endpoint) }
    log.info(addresses, 'listening')
    return addresses
  })
  const started = await Promise.race([Promise.all([listening, cluster.synced]), stopped])
  if (typeof started !== 'string') {
    notReady = undefined
    log.info(
      { ...started[0], mode, provider: provider.audience, stsUrl: upstreams.stsUrl },
      emulator ? 'ready; offline with no policy, so every exchange and impersonation succeeds' : 'ready',
    )
    const stopReporting = reportMissingWitness(cluster.directory, options.cniCache, clock, log)
    await stopped
    stopReporting()
  }

  notReady = 'draining'
  log.info({}, 'draining')
  await server.drain()
  cluster.close()
  witness.close()
  await emulator?.close()
  client.close()
  admin.close()
}
