// What a new daemon does before it takes a node from one that is serving.
import pLimit from 'p-limit'
import { type Endpoint, formatEndpoint } from '../../base/core/address.ts'
import { type Clock, MINUTE, SECOND, backoffMs, sleep } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { Log } from '../../base/core/telemetry.ts'
import { type HeldTokens, type Want, accessWant, idWant } from '../../base/core/tokens.ts'
import type { Named, Workload } from '../../base/core/workload.ts'
import { type IamCredentialsOptions, impersonate } from '../../base/google/iam-credentials.ts'
import { DEFAULT_WANT } from '../../base/google/scopes.ts'
import { HttpClient } from '../../base/io/http.ts'
import { HELD_TOKENS_PATH } from '../../server/connections/admin.ts'

export interface SuccessionOptions {
  /** Makes the daemon's own exchange, and gives why it failed. */
  readonly checkExchange: () => Promise<Failure | undefined>
  /** Gives why IAM Credentials does not answer a call about this link. */
  readonly checkIamCredentials: (account: Named, googleAccount: string) => Promise<Failure | undefined>
  /** The node's pods, by UID, as they are now. */
  readonly workloads: () => ReadonlyMap<string, Workload>
  /** Undefined if the old daemon does not tell. */
  readonly heldByOldDaemon: () => Promise<HeldTokens | undefined>
  /** Puts these tokens in the cache, or else the usual ones. Gives the outage that prevented it. */
  readonly prefetch: (workload: Workload, wants?: readonly Want[]) => Promise<Failure | undefined>
  /** Shows on the daemon's own pod why it waits. */
  readonly explain: (failure: Failure) => void
  readonly clock: Clock
  readonly log: Log
}

const WAITING = 'not taking over from the daemon that serves this node'
const LONGEST_RETRY_MS = 30 * SECOND
// One pod whose tokens never come must not hold up a rollout for longer.
const PREFETCH_LIMIT_MS = MINUTE
// With an STS that takes 2.6 s, 110 pods of up to four tokens are done in 36 s.
const PODS_AT_ONCE = 8

/** Most pods never ask for a token, and fetching for all would spend Google's quota. */
export async function askWhatIsHeld(admin: Endpoint): Promise<HeldTokens | undefined> {
  const http = new HttpClient()
  const url = new URL(`http://${formatEndpoint(admin)}${HELD_TOKENS_PATH}`)
  const remake = (want: Want): Want => (want.kind === 'id' ? idWant(want.audience) : accessWant(want.scopes))
  try {
    const { text } = await http.send(url, { signal: AbortSignal.timeout(5 * SECOND), maxReplyBytes: 8 << 20 })
    const held = Object.entries(JSON.parse(text) as HeldTokens)
    return Object.fromEntries(held.map(([uid, wants]) => [uid, wants.map(remake)]))
  } catch {
    // The old daemon is 0.2.0, which has no such path, or it has another admin address.
    return undefined
  } finally {
    http.close()
  }
}

/** Sends no real token, so no grant or quota has a say: a refusal in Google's form shows that the service is there. */
export async function checkIamCredentials(
  options: Omit<IamCredentialsOptions, 'http'>,
  account: Named,
  googleAccount: string,
): Promise<Failure | undefined> {
  const http = new HttpClient()
  const request = { subjectToken: '', account, link: { principalAsEmail: false }, want: DEFAULT_WANT }
  const noToken = { value: 'podmint-check', expiresAt: 0 }
  try {
    await impersonate({ ...options, http }, request, googleAccount, noToken, AbortSignal.timeout(10 * SECOND))
    return undefined
  } catch (error) {
    if (!(error instanceof Failure)) throw error
    return error.code === 'impersonation-refused' ? undefined : error
  } finally {
    http.close()
  }
}

function explainWait({ explain, log }: SuccessionOptions, failure: Failure): void {
  log.warn({ code: failure.code, reason: failure.message }, WAITING)
  explain(failure)
}

async function untilExchangeWorks(options: SuccessionOptions, signal: AbortSignal): Promise<void> {
  const { checkExchange, clock } = options
  for (let failures = 1; !signal.aborted; failures++) {
    const failure = await checkExchange()
    if (failure === undefined || signal.aborted) return
    explainWait(options, failure)
    await sleep(clock, backoffMs(failures, 2 * SECOND, LONGEST_RETRY_MS), signal)
  }
}

/** A pod that is refused counts as done. Only an outage is tried again. Gives the pods that are not done. */
async function prefetchTokens(options: SuccessionOptions, signal: AbortSignal): Promise<string[]> {
  const { workloads, prefetch, clock, log } = options
  const held = await options.heldByOldDaemon()
  const ended = new AbortController()
  const missing = new Set(workloads().keys())
  const inTurn = pLimit(PODS_AT_ONCE)
  const prefetchOne = (uid: string): Promise<Failure | undefined> | undefined => {
    // By its turn the pod may be gone, or its ServiceAccount changed.
    const workload = workloads().get(uid)
    if (workload === undefined || ended.signal.aborted) return undefined
    return prefetch(workload, held && (held[uid] ?? []))
  }
  const keepTrying = async (uid: string): Promise<void> => {
    for (let failures = 1; ; failures++) {
      const outage = await inTurn(prefetchOne, uid)
      if (outage === undefined) return void missing.delete(uid)
      await sleep(
        clock,
        Math.max(backoffMs(failures, 2 * SECOND, LONGEST_RETRY_MS), outage.retryAfterMs ?? 0),
      )
    }
  }
  await Promise.race([
    Promise.all([...missing].map(keepTrying)),
    sleep(clock, PREFETCH_LIMIT_MS, AbortSignal.any([signal, ended.signal])),
  ])
  ended.abort()
  if (missing.size > 0 && !signal.aborted)
    log.warn({ pods: missing.size }, "some pods' tokens could not be fetched ahead of the takeover")
  return [...missing]
}

/**
 * The daemon's own exchange ends at STS, and a cluster may let nothing else out. So IAM Credentials must answer
 * only if one of these pods is linked and has a token from the old daemon.
 */
async function checkLinkedPods(
  options: SuccessionOptions,
  uids: readonly string[],
): Promise<Failure | undefined> {
  const held = uids.length > 0 ? await options.heldByOldDaemon() : undefined
  for (const uid of uids) {
    const account = options.workloads().get(uid)?.account
    if (!held?.[uid]?.length || account === undefined || account.link instanceof Failure) continue
    if (account.link.googleAccount) return options.checkIamCredentials(account, account.link.googleAccount)
  }
  return undefined
}

/** Resolves when this daemon would serve the node's pods as well as the old one, or when the signal fires. */
export async function proveFitToServe(options: SuccessionOptions, signal: AbortSignal): Promise<void> {
  await untilExchangeWorks(options, signal)
  while (!signal.aborted) {
    const missing = await prefetchTokens(options, signal)
    // An outage may have begun meanwhile, and only the old daemon has the tokens to last through it.
    await untilExchangeWorks(options, signal)
    const failure = signal.aborted ? undefined : await checkLinkedPods(options, missing)
    if (failure === undefined) return
    explainWait(options, failure)
  }
}
