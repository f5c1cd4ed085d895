import type { Clock } from '../core/clock.ts'
import type { Site } from '../core/provider.ts'
import type { Log } from '../core/telemetry.ts'
import type { AccessTokens } from './access-token.ts'
import type { Keyring } from './keyring.ts'
import type { World } from './world.ts'

/** What every endpoint works with. */
export interface Backend {
  /** The world of this moment; an edit of the policy file replaces it. */
  world(): World
  readonly keyring: Keyring
  readonly accessTokens: AccessTokens
  readonly site: Site
  readonly clock: Clock
  readonly log: Log
}

/** A request's body or query, not yet checked. */
export type Fields = Readonly<Record<string, unknown>>
