import { FakeClock } from '../support/fake-clock.ts'

export type Counts = Record<string, number>

export class Violation extends Error {
  readonly invariant: string

  constructor(invariant: string, detail: string) {
    super(`${invariant}: ${detail}`)
    this.invariant = invariant
  }
}

const START = 1_800_000_000_000

/** Time, chance and the tally, which every part of one episode shares. */
export class World {
  readonly clock = new FakeClock(START)
  readonly counts: Counts
  readonly #trace: ((line: string) => void) | undefined
  violation: Violation | undefined
  /** How often the wall clock has been moved. */
  clockSteps = 0
  #state: number
  #stepped = 0
  #slept = 0
  #serial = 0

  constructor(seed: number, counts: Counts, trace?: (line: string) => void) {
    this.#state = Math.imul(seed, 0x9e3779b9) | 1
    this.counts = counts
    this.#trace = trace
  }

  /** Xorshift: the same seed gives the same run on any machine. */
  random = () => {
    this.#state ^= this.#state << 13
    this.#state ^= this.#state >>> 17
    this.#state ^= this.#state << 5
    return (this.#state >>> 0) / 2 ** 32
  }

  chance = (odds: number) => this.random() < odds
  between = (least: number, most: number) => least + Math.floor(this.random() * (most - least + 1))
  pick = <T>(items: readonly T[]) => items[this.between(0, items.length - 1)]
  serial = () => ++this.#serial

  /** What timers run on. */
  get monotonic() {
    return this.clock.wall() - START - this.#stepped
  }

  /** Google's time. It passes while the machine sleeps, and ignores what the machine's clock is set to. */
  get trueTime() {
    return START + this.monotonic + this.#slept
  }

  stepClock(ms: number, asleep = false) {
    this.clock.step(ms)
    this.#stepped += ms
    if (asleep) this.#slept += ms
    this.clockSteps++
    // Two steps that cancel out between two readings cannot be seen by any program.
    this.clock.now()
  }

  /** Answers after a delay, or rejects when the signal fires, as a transport does. */
  reply<T>(delayMs: number, signal: AbortSignal, make: () => T) {
    return new Promise<T>((resolve, reject) => {
      if (signal.aborted) return reject(new Error('timed out'))
      const abort = () => {
        cancel()
        reject(new Error('timed out'))
      }
      const cancel = this.clock.after(delayMs, () => {
        signal.removeEventListener('abort', abort)
        try {
          resolve(make())
        } catch (error) {
          reject(error)
        }
      })
      signal.addEventListener('abort', abort)
    })
  }

  note(what: string, detail = '') {
    this.counts[what] = (this.counts[what] ?? 0) + 1
    this.#trace?.(`${this.monotonic} ${what} ${detail}`)
  }

  /** Not thrown, since the code under test might catch it. */
  violate(invariant: string, detail: string): undefined {
    this.violation ??= new Violation(invariant, detail)
  }
}
