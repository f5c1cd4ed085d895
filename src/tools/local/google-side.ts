import { ANY_LOOPBACK_PORT, type Endpoint } from '../../base/core/address.ts'
import { systemClock } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import { providerFor } from '../../base/google/provider.ts'
import { type GoogleSide, type GoogleSideOptions, remoteGoogleSide } from '../../server/google-side.ts'
import type { WatchOptions } from '../iam/answers/watch-policy.ts'
import type { PolicyInput } from '../iam/sources/read.ts'
import type { GatewaySettings } from '../offline/gateway/settings.ts'
import type { RunningGateway } from './environment.ts'

export interface LocalGoogleSideOptions extends GoogleSideOptions, Pick<WatchOptions, 'onLinks'> {
  readonly policy?: readonly PolicyInput[] | undefined
  readonly offlineListen?: Endpoint | undefined
  readonly keyFile?: string | undefined
  readonly gateway?: GatewaySettings | undefined
}

export interface LocalGoogleSide extends GoogleSide {
  readonly gateway?: RunningGateway | undefined
}

/** Where tokens are exchanged: at Google, at a named `podmint sts`, or else at one in this process. */
export async function openGoogleSide(options: LocalGoogleSideOptions): Promise<LocalGoogleSide> {
  const { site, log, keyFile, gateway, policy } = options
  const remote = remoteGoogleSide(options)
  if (remote !== undefined && (gateway ?? keyFile) !== undefined) {
    const flag = gateway === undefined ? '--key-file' : '--gateway'
    throw new Failure(
      'invalid',
      `${flag} is for the embedded offline side; it does not go with --provider or --sts-url`,
    )
  }
  if (remote !== undefined) return remote

  const { startOfflineGoogle } = await import('../offline/offline-google.ts')
  const offline = await startOfflineGoogle({
    endpoint: options.offlineListen ?? ANY_LOOPBACK_PORT,
    flag: '--offline-listen',
    site,
    cluster: options.issuerKeys,
    policy,
    onLinks: options.onLinks,
    seed:
      keyFile === undefined
        ? undefined
        : await (await import('../offline/keys/seed.ts')).seedFromFile(keyFile),
    gateway,
    log,
    clock: systemClock,
  })
  return {
    mode: 'offline',
    provider: providerFor(site, undefined),
    upstreams: { stsUrl: offline.url, iamCredentialsUrl: offline.url },
    embedded: true,
    gateway: offline.gateway,
    close: () => offline.close(),
  }
}
