// The loads that a noisy pod makes, for the benchmarks of fairness and of memory.
import { once } from 'node:events'
import { Agent } from 'node:http'
import { setTimeout as pause } from 'node:timers/promises'
import { requestText } from '../test/metadata/rig.ts'
import { TOKEN_PATH, get } from '../test/support/http.ts'
import { LOAD_CORE, spawnOn } from './measure.ts'
import { addressOf } from './stage.ts'

const [NOISY, QUIET, BURSTING] = [addressOf(1), addressOf(2), addressOf(3)]

export const HOGS = {
  Silent: '',
  'Half-sent': requestText(TOKEN_PATH).slice(0, 40),
  Idle: requestText(TOKEN_PATH),
  'Long-polling': requestText('/computeMetadata/v1/instance/name?wait_for_change=true'),
}

async function timed(url: string, options: object) {
  const startedAt = performance.now()
  const ok = await get(url, TOKEN_PATH, options).then(
    ({ status }) => status === 200,
    () => false,
  )
  return { ok, ms: performance.now() - startedAt }
}

/** A quiet pod's requests, each on a new connection, for 12 s: past the time at which the hog's connections expire. */
export async function besideHog(url: string, text: string) {
  // It shares a core with the quiet pod's client, whose own wait for that core is not what is measured.
  const hog = spawnOn(LOAD_CORE, [
    'nice',
    process.execPath,
    `${import.meta.dirname}/hog.mjs`,
    new URL(url).port,
    NOISY,
    '2000',
    text,
  ])
  await once(hog.stdout!, 'data')
  const results = []
  // Sent on a schedule, so that a stall counts against every request that it delays.
  for (let n = 0; n < 1200; n++) results.push(pause(n * 10).then(() => timed(url, { from: QUIET })))
  const done = await Promise.all(results)
  hog.kill()
  await once(hog, 'close')
  return done
}

export async function burst(url: string) {
  const agent = new Agent({ keepAlive: true, maxFreeSockets: 1000 })
  const results = await Promise.all(Array.from({ length: 1000 }, () => timed(url, { from: BURSTING, agent })))
  agent.destroy()
  return results
}
