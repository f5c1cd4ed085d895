import { setTimeout as pause } from 'node:timers/promises'

/** Polls until `check` gives a truthy value without throwing, and gives that value. */
export async function until<T>(what: string, check: () => T | Promise<T>, limitMs = 20_000, everyMs = 25) {
  const deadline = Date.now() + limitMs
  for (;;) {
    let cause
    try {
      const value = await check()
      if (value) return value
    } catch (error) {
      cause = error
    }
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${what}`, { cause })
    await pause(everyMs)
  }
}
