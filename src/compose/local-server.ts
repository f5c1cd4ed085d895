import type { Endpoint } from '../core/address.ts'
import { systemClock } from '../core/clock.ts'
import { type Provider, providerFor } from '../core/provider.ts'
import type { IssuerKeys } from '../core/tokens.ts'
import { type UpstreamChoice, googleUpstreams, offlineUpstreams } from '../core/upstreams.ts'
import { thisMachine } from '../local/machine.ts'
import { type Server, type ServerOptions, createServer } from './server.ts'

export const ANY_LOOPBACK_PORT: Endpoint = { host: '127.0.0.1', port: 0 }

export interface LocalServerOptions
  extends UpstreamChoice, Pick<ServerOptions, 'site' | 'identifier' | 'issuer' | 'log' | 'metrics'> {
  readonly issuerKeys: () => Promise<IssuerKeys>
  readonly provider?: Provider | undefined
  readonly policy?: string | undefined
  readonly offlineListen?: Endpoint | undefined
  readonly allowHosts?: readonly string[]
  readonly maxConnections?: number
}

export interface LocalServer extends Server {
  /** Undefined when the tokens are Google's. */
  readonly offlineUrl: string | undefined
}

/** A server on a machine that is no node, with the offline side embedded unless another is named. */
export async function createLocalServer(options: LocalServerOptions): Promise<LocalServer> {
  const { site, log } = options
  const mode = options.provider === undefined ? 'offline' : 'google'
  let upstreams = mode === 'google' ? googleUpstreams(options) : offlineUpstreams(options)
  let closeEmulator: (() => Promise<void>) | undefined
  if (upstreams === undefined) {
    const { startEmulator } = await import('./emulator.ts')
    const emulator = await startEmulator({
      endpoint: options.offlineListen ?? ANY_LOOPBACK_PORT,
      site,
      cluster: options.issuerKeys,
      policyFile: options.policy,
      log,
      clock: systemClock,
    })
    upstreams = { stsUrl: emulator.url, iamCredentialsUrl: emulator.url }
    closeEmulator = () => emulator.close()
  }
  const server = createServer({
    allowHosts: [],
    maxConnections: 200,
    ...options,
    mode,
    provider: providerFor(site, options.provider),
    upstreams,
    instances: thisMachine(site),
    clock: systemClock,
  })
  return {
    ...server,
    offlineUrl: mode === 'offline' ? upstreams.stsUrl : undefined,
    async drain() {
      await server.drain()
      await closeEmulator?.()
    },
  }
}
