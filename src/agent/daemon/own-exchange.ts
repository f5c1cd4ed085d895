// The daemon finds out whether exchanges work by making one for its own pod. That token goes to nobody.
import { type Cancel, type Clock, MINUTE, SECOND, backoffMs } from '../../base/core/clock.ts'
import { Failure, messageOf } from '../../base/core/failure.ts'
import type { Log, Metrics } from '../../base/core/telemetry.ts'
import type { TokenSource } from '../../base/core/tokens.ts'
import type { Pod, Workload } from '../../base/core/workload.ts'
import { DEFAULT_WANT } from '../../base/google/scopes.ts'

export interface OwnExchangeOptions {
  readonly source: TokenSource
  readonly ownPod: Workload
  readonly clock: Clock
  readonly log: Log
  readonly metrics: Metrics
}

const QUIET_MS = 10 * MINUTE
// If every node of 5,000 fails, their retries take about a fifth of Google's quota.
const LONGEST_RETRY_MS = 5 * MINUTE
// Any pod can ask for a check, so a recent outcome is given again.
const REUSE_MS = 5 * SECOND
const DEADLINE_MS = 10 * SECOND

export class OwnExchange {
  readonly pod: Pod
  readonly #options: OwnExchangeOptions
  readonly #outcomes: Record<'worked' | 'denied' | 'unavailable', number>
  readonly #closed = new AbortController()
  #latest: Promise<Failure | undefined> = Promise.resolve(undefined)
  #reuseUntil = -Infinity
  #working = false
  #failures = 0
  #cancelTimer: Cancel = () => {}

  constructor(options: OwnExchangeOptions) {
    this.pod = options.ownPod.pod
    this.#options = options
    this.#outcomes = options.metrics.tally(
      'podmint_own_exchanges_total',
      'Exchanges that the daemon made for its own pod, to see whether they work.',
      'outcome',
      ['worked', 'denied', 'unavailable'],
    )
    options.metrics.gauge(
      'podmint_exchanges_working',
      "0 if the daemon's own exchange has failed, and no exchange has worked since.",
      () => Number(this.#working),
    )
  }

  /** Why exchanges fail; undefined if they work. */
  check(): Promise<Failure | undefined> {
    const { clock } = this.#options
    if (clock.now() >= this.#reuseUntil) {
      this.#reuseUntil = Infinity
      this.#latest = this.#exchange().finally(() => (this.#reuseUntil = clock.now() + REUSE_MS))
    }
    return this.#latest
  }

  /** Call this when a pod's exchange has worked. It spares the daemon one of its own. */
  noteSuccess(): void {
    this.#working = true
    this.#failures = 0
    this.#checkAfter(QUIET_MS)
  }

  close(): void {
    this.#closed.abort()
    this.#cancelTimer()
  }

  #checkAfter(delayMs: number): void {
    this.#cancelTimer()
    if (this.#closed.signal.aborted) return
    this.#cancelTimer = this.#options.clock.after(delayMs, () => void this.check())
  }

  async #exchange(): Promise<Failure | undefined> {
    const failure = await this.#mint()
    // Google applies the attribute condition only after it has found the provider and verified the token.
    if (failure === undefined || failure.code === 'sts-condition') {
      this.#outcomes.worked++
      this.noteSuccess()
      return undefined
    }
    if (this.#closed.signal.aborted) return failure
    this.#outcomes[failure.kind === 'denied' ? 'denied' : 'unavailable']++
    this.#working = false
    this.#options.log.warn(
      { code: failure.code, reason: failure.message },
      "the daemon's own exchange failed",
    )
    // At least half of the first pause is waited, which outlasts the reuse of this outcome.
    this.#checkAfter(backoffMs(++this.#failures, 3 * REUSE_MS, LONGEST_RETRY_MS))
    return failure
  }

  async #mint(): Promise<Failure | undefined> {
    const { source, ownPod, clock } = this.#options
    const attempt = new AbortController()
    const abort = (): void => attempt.abort()
    const cancel = clock.after(DEADLINE_MS, abort)
    this.#closed.signal.addEventListener('abort', abort)
    try {
      await source.mint(ownPod, DEFAULT_WANT, attempt.signal)
      return undefined
    } catch (error) {
      return error instanceof Failure ? error : new Failure('unavailable', messageOf(error))
    } finally {
      cancel()
      this.#closed.signal.removeEventListener('abort', abort)
    }
  }
}
