import { formatEndpoint } from '../../base/core/address.ts'
import { systemClock } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { ServiceAccount } from '../../base/core/workload.ts'
import type { ManifestOptions, Manifests } from '../manifests/manifests.ts'
import { untilStopped } from '../../base/io/signals.ts'
import type { RunningGateway, Variables } from './environment.ts'
import { type Instructions, instructions } from './instructions.ts'
import { LocalIssuer } from './issuer.ts'
import { type Port, Ports } from './ports.ts'
import { DeclaredIdentities } from './declared-identities.ts'
import { NO_METRICS } from './no-metrics.ts'
import { PodDirectory } from '../../server/identity/directory.ts'
import type { LocalGoogleSideOptions } from './google-side.ts'
import { type LocalServerOptions, createLocalServer } from './local-server.ts'

export interface DevOptions extends Pick<LocalServerOptions, 'allowHosts' | 'maxConnections' | 'userEnv'> {
  readonly google: Omit<LocalGoogleSideOptions, 'issuerKeys' | 'onLinks'>
  readonly manifests: readonly string[]
  readonly manifestOptions: ManifestOptions
  readonly ports: readonly [Port, ...Port[]]
}

export interface Dev extends Instructions {
  readonly ports: readonly [Port, ...Port[]]
  /** Serves one more port. The result has the port's number and account. */
  open(port: Port): Promise<Port>
  variablesFor(port: Port): Variables
  /** As the manifests have it now. Undefined if only the address of a caller tells who it is. */
  accountOn(port: Port): ServiceAccount | undefined
  readonly gateway: RunningGateway | undefined
  /** Whether some program has asked for a token. */
  hasIssuedToken(): boolean
  close(): Promise<void>
}

/** The whole server with no cluster. A start that fails leaves nothing open. */
export async function startDev(options: DevOptions): Promise<Dev> {
  const { manifests } = options
  const { log } = options.google
  const issuer = new LocalIssuer(systemClock)
  const declared = new DeclaredIdentities()
  const directory = new PodDirectory({
    followAccount: (account, mirror) => declared.followAccount(account, mirror),
    clock: systemClock,
    metrics: NO_METRICS,
  })
  const identifier = new Ports(declared, directory)
  const use = (found: Manifests): void => {
    declared.update(
      found,
      options.ports.some(({ as }) => as === undefined),
    )
    // Only a shared port tells Pods apart. Their tokens are fetched as soon as the directory has them.
    if (options.ports.some(({ shared }) => shared)) directory.replace(declared.addressed)
  }
  /** Throws if the manifests lack the port's account. */
  const accountOn = (port: Port): ServiceAccount | undefined => {
    const identity = declared.forCaller(undefined, port.as)
    if (identity instanceof Failure)
      throw new Failure('invalid', `${manifests.join(', ')}: ${identity.message}`)
    return identity?.account
  }

  const cleanups: (() => unknown)[] = []
  const close = async (): Promise<void> => {
    for (const cleanup of cleanups.splice(0).reverse()) await cleanup()
  }
  try {
    if (manifests.length > 0) {
      // Loaded only now, as the YAML parser would slow a start that has no use for it.
      const { followManifests } = await import('./follow-manifests.ts')
      cleanups.push(followManifests(manifests, options.manifestOptions, log, use))
    }
    const server = await createLocalServer({
      google: {
        ...options.google,
        issuerKeys: () => Promise.resolve(issuer.keys),
        onLinks: (links) => declared.plan(links),
      },
      userEnv: options.userEnv,
      allowHosts: options.allowHosts,
      maxConnections: options.maxConnections,
      identifier,
      issuer,
    })
    cleanups.push(() => server.drain())
    options.ports.forEach(accountOn)
    directory.observe(server.observer)

    const open = async (port: Port): Promise<Port> => {
      const account = accountOn(port)
      const { endpoint } = await server.listen(port.endpoint, port.shared ? '--listen' : '--listen-as')
      identifier.add({ ...port, endpoint })
      return { endpoint, shared: port.shared, as: account }
    }
    const [first, ...others] = options.ports
    const ports: [Port, ...Port[]] = [await open(first)]
    for (const port of others) ports.push(await open(port))
    const variablesFor = ({ endpoint }: Port): Variables => server.environment.variablesFor(endpoint)
    return {
      ports,
      addressed: declared.addressed,
      variables: variablesFor(ports[0]),
      gateway: server.gateway,
      hasIssuedToken: () => issuer.hasIssued,
      open,
      variablesFor,
      accountOn,
      close,
    }
  } catch (error) {
    await close()
    throw error
  }
}

/** Prints how to use the server, and runs it until SIGTERM or SIGINT. */
export async function runDev(options: DevOptions): Promise<void> {
  const stopped = untilStopped()
  const dev = await startDev(options)
  process.stdout.write(instructions(dev))
  const [listen, ...others] = dev.ports.map(({ endpoint }) => formatEndpoint(endpoint))
  const { log, policy = [] } = options.google
  log.info(
    {
      listen,
      ...(others.length > 0 && { alsoListen: others }),
      offlineUrl: dev.variables.PODMINT_OFFLINE_URL,
      gatewayListen: dev.gateway && formatEndpoint(dev.gateway.endpoint),
      policy:
        policy.filter((input) => typeof input === 'string').join(', ') ||
        'none, so every exchange and impersonation succeeds',
    },
    'ready; these tokens work offline only, not at Google',
  )
  await stopped
  await dev.close()
}
