// `podmint node links`. It enters pods' namespaces, so it is kept apart from the daemon, which pods talk to.
// The daemon can tell it one thing only: which pods to leave alone.
import { existsSync, readFileSync } from 'node:fs'
import { setTimeout as pause } from 'node:timers/promises'
import { SECOND, systemClock as clock } from '../../base/core/clock.ts'
import { messageOf } from '../../base/core/failure.ts'
import { readyFile } from '../../base/io/ready-file.ts'
import { untilStopped, wasStopped } from '../../base/io/signals.ts'
import { limitedLog } from '../../base/telemetry/limited-log.ts'
import { createLog } from '../../base/telemetry/log.ts'
import { CniCache } from '../cni-cache/cni-cache.ts'
import { watchMounts } from '../intercept/cni-mount.ts'
import { UNLINKED_PODS_FILE } from '../intercept/link-names.ts'
import { usableRedirects } from '../intercept/routing.ts'
import { daemonWithoutLinksRuns, rulesDeclineLinks } from '../intercept/tables.ts'
import { Linker } from './linker.ts'
import { NAMESPACES_FOLDER, checkCanEnter } from './pod-side.ts'
import { removeLinks } from './removal.ts'

export interface LinksOptions {
  readonly cniCache: string | undefined
  readonly metadataAddress: readonly string[]
  readonly readyFile: string | undefined
  readonly openshift: boolean
  readonly uninstall: boolean
  readonly logLevel: string
}

const POLL_MS = 250
// Above the pause between a daemon's checks of the rules, and below a pod's grace period.
const HAND_BACK_MS = 15 * SECOND

/** In a rollback the daemon that stays has yet to take the rules back, so this waits for it. */
async function linksWereTurnedOff(): Promise<boolean> {
  const deadline = clock.now() + HAND_BACK_MS
  while (!(await rulesDeclineLinks())) {
    if (clock.now() > deadline || !(await daemonWithoutLinksRuns())) return false
    await pause(POLL_MS)
  }
  return true
}

/** Keeps a link to each pod until SIGTERM. The links then stay, unless the node's daemon no longer wants them. */
export async function runLinks(options: LinksOptions): Promise<void> {
  void untilStopped()
  const markReady = readyFile(options.readyFile)
  const log = limitedLog(await createLog(options.logLevel), clock)
  await checkCanEnter()

  if (options.uninstall) {
    await removeLinks()
    markReady()
    log.info({}, 'ready: no pod is linked')
    while (!wasStopped()) await pause(POLL_MS)
    return
  }

  const redirects = usableRedirects(options.metadataAddress).filter((redirect) => redirect !== undefined)
  const linker = new Linker({ redirects, openshift: options.openshift, clock, log })
  const cache = new CniCache({ folder: options.cniCache, clock, log })
  watchMounts([...cache.folders, NAMESPACES_FOLDER], clock, log)
  let changed = new AbortController()
  cache.onChange(() => changed.abort())
  log.info({ file: UNLINKED_PODS_FILE }, 'waiting for a daemon with --pod-links to serve this node')

  let isReady = false
  while (!wasStopped()) {
    changed = new AbortController()
    try {
      // On a node that the daemon refuses, a link would only cut the pod off from the node's own service.
      if (existsSync(UNLINKED_PODS_FILE)) {
        await linker.update(cache.networks(), new Set(readFileSync(UNLINKED_PODS_FILE, 'utf8').split('\n')))
        if (!isReady) {
          markReady()
          log.info({}, 'ready')
        }
        isReady = true
      }
    } catch (error) {
      log.error({ reason: messageOf(error) }, 'could not update the links; will try again')
    }
    await pause(POLL_MS, undefined, { signal: changed.signal }).catch(() => {})
  }
  cache.close()
  // When podLinks is turned off, the next pod has no container that could do this.
  if (!(await linksWereTurnedOff())) return
  await removeLinks()
  log.info({}, 'removed the links, which the daemon no longer wants')
}
