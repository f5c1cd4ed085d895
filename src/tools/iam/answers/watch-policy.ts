import type { Cancel, Clock } from '../../../base/core/clock.ts'
import { messageOf } from '../../../base/core/failure.ts'
import type { Log } from '../../../base/core/telemetry.ts'
import { watchFiles } from '../../../base/io/watch-files.ts'
import { type AssemblyOptions, assemble } from '../engine/assemble.ts'
import { type PolicyInput, openSources } from '../sources/read.ts'
import type { World } from '../model/world.ts'
import { worldOf } from './offline-world.ts'
import { PlannedLinks } from './planned-links.ts'

export interface WatchOptions extends AssemblyOptions {
  readonly policy: readonly PolicyInput[]
  readonly clock: Clock
  /** Told of the ServiceAccounts that the plans make, each time that a policy comes into force. */
  readonly onLinks?: ((links: PlannedLinks) => void) | undefined
}

export interface WatchedPolicy {
  readonly world: () => World
  /** Whether a file on disk was refused, so that an older policy is in force. */
  readonly outdated: () => boolean
  readonly close: Cancel
}

/** Fails if a source is bad now. A bad edit later leaves the last good policy in force. */
export async function watchPolicy(surroundings: WatchOptions, log: Log): Promise<WatchedPolicy> {
  const { policy, site, clock } = surroundings
  const files = policy.filter((input) => typeof input === 'string')
  let world: World
  let outdated = false
  const load = async (): Promise<void> => {
    const sources = openSources(policy)(site)
    const read = await assemble(sources, surroundings)
    for (const warning of read.warnings) log.warn({}, warning)
    world = worldOf(read.policy, clock)
    outdated = false
    surroundings.onLinks?.(new PlannedLinks(sources))
  }
  const reload = (): Promise<void> =>
    load().then(
      () => log.info({ file: files.join(', ') }, 'policy reloaded'),
      (error: unknown) => {
        outdated = true
        log.error({ reason: messageOf(error) }, 'policy edit refused; the last good policy stays in force')
      },
    )

  // In turn, so that a slow reading cannot overwrite a newer one.
  const close = watchFiles(
    () => files,
    clock,
    () => void (loading = loading.then(reload, () => {})),
  )
  let loading = load()
  await loading.catch((error: unknown) => {
    close()
    throw error
  })
  return { world: () => world, outdated: () => outdated, close }
}
