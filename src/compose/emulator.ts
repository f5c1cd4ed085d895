import { randomBytes } from 'node:crypto'
import { type Endpoint, formatEndpoint } from '../core/address.ts'
import type { Clock } from '../core/clock.ts'
import type { Site } from '../core/provider.ts'
import type { Log } from '../core/telemetry.ts'
import type { IssuerKeys } from '../core/tokens.ts'
import { AccessTokens } from '../emulator/access-token.ts'
import { IssuerTrust } from '../emulator/issuer-trust.ts'
import { Keyring } from '../emulator/keyring.ts'
import { createEmulatorApp } from '../emulator/server.ts'
import { openWorld, ownProvider } from '../emulator/world.ts'
import { listen } from '../io/listen.ts'

export interface EmulatorOptions {
  endpoint: Endpoint
  site: Site
  /** The issuer and keys of the cluster that `site` describes. Called when needed, and again to follow rotation. */
  cluster: () => Promise<IssuerKeys>
  policyFile?: string | undefined
  log: Log
  clock: Clock
  /** Every key is derived from it. A random one unless given. */
  seed?: Uint8Array | undefined
}

export interface Emulator {
  url: string
  close(): Promise<void>
}

export async function startEmulator(options: EmulatorOptions): Promise<Emulator> {
  const { site, log, clock } = options
  const world = openWorld(ownProvider(site, new IssuerTrust(options.cluster, clock)))
  const keyring = new Keyring(options.seed ?? randomBytes(32))
  const accessTokens = new AccessTokens(keyring, clock)
  const app = createEmulatorApp({ world: () => world, keyring, accessTokens, clock }, log)
  await app.ready()
  const bound = await listen(app.server, options.endpoint, '--listen')
  return {
    url: `http://${formatEndpoint(bound)}`,
    close: () => new Promise((closed) => app.server.close(() => closed()).closeAllConnections()),
  }
}
