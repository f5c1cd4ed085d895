import { type Clock, SECOND, sleep } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { Site } from '../../base/google/provider.ts'
import type { Log } from '../../base/core/telemetry.ts'
import type { IssuerKeys } from '../../base/core/tokens.ts'
import type { Gateway } from './gateway/gateway.ts'
import type { GatewaySettings } from './gateway/settings.ts'
import type { Backend } from './services/backend.ts'
import { BucketProjects } from './services/bucket-projects.ts'
import { AccessTokens } from './keys/access-token.ts'
import { ProviderKeys } from './services/provider-keys.ts'
import type { PolicyInput } from '../iam/sources/read.ts'
import { Keyring } from './keys/keyring.ts'
import { type ServerOptions, startEndpoints } from './services/server.ts'
import type { WatchOptions, WatchedPolicy } from '../iam/answers/watch-policy.ts'
import { openWorld, ownProvider } from '../iam/model/world.ts'

export interface OfflineGoogleOptions extends ServerOptions, Pick<WatchOptions, 'onLinks'> {
  site: Site
  /**
   * The issuer and keys of the cluster that `site` describes: called when needed, and again to follow
   * rotation. Without it, the policy file must name providers that have keys of their own.
   */
  cluster: (() => Promise<IssuerKeys>) | undefined
  /** With none, whoever has a token may do anything. */
  policy?: readonly PolicyInput[] | undefined
  log: Log
  clock: Clock
  /** Every key is derived from it. A random one unless given. */
  seed?: Uint8Array | undefined
  gateway?: GatewaySettings | undefined
}

export interface OfflineGoogle {
  url: string
  gateway: Pick<Gateway, 'endpoint' | 'caPem' | 'hasSeenCall'> | undefined
  close(): Promise<void>
}

// Time for a Service to stop sending connections here, and then for running requests to end.
const LINGER_MS = SECOND
const DRAIN_MS = 10 * SECOND

/** The policy engine is loaded only when there is a file for it. */
async function watchWorld({
  policy = [],
  cluster,
  site,
  log,
  clock,
  onLinks,
}: OfflineGoogleOptions): Promise<WatchedPolicy> {
  if (policy.length > 0) {
    const { watchPolicy } = await import('../iam/answers/watch-policy.ts')
    return watchPolicy({ policy, site, clock, onLinks, withoutCluster: cluster === undefined }, log)
  }
  if (cluster === undefined) throw new Failure('invalid', 'the offline side needs a cluster or a policy file')
  const world = openWorld(ownProvider(site))
  return { world: () => world, outdated: () => false, close: () => {} }
}

export async function startOfflineGoogle(
  options: OfflineGoogleOptions,
): Promise<OfflineGoogle & { drain(): Promise<void> }> {
  const { endpoint, flag, tls, site, metrics, log, clock } = options
  const policy = await watchWorld(options)
  metrics?.gauge('podmint_sts_policy_outdated', 'Whether an edit of the policy file was refused.', () =>
    Number(policy.outdated()),
  )
  const keyring = new Keyring(options.seed)
  const bucketProjects = new BucketProjects()
  let gateway: Gateway | undefined
  const backend: Backend = {
    world: () => bucketProjects.addTo(policy.world()),
    bucketProjects,
    providerKeys: new ProviderKeys(options.cluster, clock),
    keyring,
    accessTokens: new AccessTokens(keyring.secretKey('access-token'), clock),
    site,
    clock,
    log,
    report: (decided) => gateway?.report(decided),
  }
  const server = await startEndpoints(backend, { endpoint, flag, tls, metrics }).catch((error: unknown) => {
    policy.close()
    throw error
  })
  const close = async (graceMs: number): Promise<void> => {
    policy.close()
    await Promise.all([server.close(graceMs), gateway?.close(graceMs)])
  }
  if (options.gateway !== undefined) {
    const { startGateway } = await import('./gateway/gateway.ts')
    gateway = await startGateway({
      settings: options.gateway,
      backend,
      hasPolicy: Boolean(options.policy?.length),
      serveBuiltIn: server.serve,
      metrics,
    }).catch(async (error: unknown) => {
      await close(0)
      throw error
    })
  }
  return {
    url: server.url,
    gateway,
    close: () => close(0),
    async drain() {
      server.retire()
      await sleep(clock, LINGER_MS)
      await close(DRAIN_MS)
    },
  }
}
