import { randomUUID } from 'node:crypto'
import { SignJWT } from 'jose/jwt/sign'
import { jwtVerify } from 'jose/jwt/verify'
import { type Clock, SECOND } from '../core/clock.ts'
import type { Keyring } from './keyring.ts'
import type { Origin, Principal } from './principal.ts'

/** Google's tokens start with `ya29.`. */
export const ACCESS_TOKEN_PREFIX = 'podmint-offline.'

/** All that an access token stands for. It is written into the token, so no replica keeps a record. */
export interface Grant {
  readonly principal: Principal
  /** The workload whose token was exchanged, kept through impersonation. */
  readonly origin: Origin | undefined
  readonly scopes: readonly string[]
  /** Seconds since 1970. */
  readonly exp: number
}

export function epochSeconds(clock: Clock): number {
  return Math.floor(clock.wall() / SECOND)
}

export class AccessTokens {
  readonly #keyring: Keyring
  readonly #clock: Clock

  constructor(keyring: Keyring, clock: Clock) {
    this.#keyring = keyring
    this.#clock = clock
  }

  async issue(grant: Grant): Promise<string> {
    const token = new SignJWT({ ...grant, jti: randomUUID() }).setProtectedHeader({ alg: 'HS256' })
    return ACCESS_TOKEN_PREFIX + (await token.sign(await this.#keyring.accessTokenKey()))
  }

  /** Undefined unless this is a live access token of ours. */
  async read(token: string): Promise<Grant | undefined> {
    if (!token.startsWith(ACCESS_TOKEN_PREFIX)) return undefined
    return jwtVerify<Grant>(token.slice(ACCESS_TOKEN_PREFIX.length), await this.#keyring.accessTokenKey(), {
      algorithms: ['HS256'],
      currentDate: new Date(this.#clock.wall()),
    }).then(
      ({ payload }) => payload,
      () => undefined,
    )
  }
}
