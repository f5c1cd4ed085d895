import t from 'tap'
import { OwnExchange } from '../../src/agent/daemon/own-exchange.ts'
import { proveFitToServe } from '../../src/agent/daemon/succession.ts'
import { HOUR, MINUTE, SECOND } from '../../src/base/core/clock.ts'
import { Failure } from '../../src/base/core/failure.ts'
import { PrometheusMetrics } from '../../src/base/telemetry/metrics.ts'
import { FakeClock } from '../support/fake-clock.ts'
import { recordingLog, sample } from '../support/telemetry.ts'

const OUTAGE = new Failure('unavailable', 'STS is down')
const NO_IAM = new Failure('unavailable', 'no answer from IAM Credentials')

function start() {
  const [clock, metrics, log] = [new FakeClock(), new PrometheusMetrics(), recordingLog()]
  const sts = { exchanges: 0, down: false }
  const mint = async () => {
    sts.exchanges++
    if (sts.down) throw OUTAGE
    return { value: 'token', expiresAt: HOUR }
  }
  const own = new OwnExchange({ source: { mint }, ownPod: {} as any, clock, log, metrics })
  const working = async () => sample(await metrics.scrape(), 'podmint_exchanges_working')

  /** A successor on a node with these pods. `prefetch` stands for the broker. */
  function succeed(pods: string[], prefetch: (pod: string) => Failure | undefined) {
    const state = { fit: false, held: undefined as any, iamAnswers: true, explained: [] as Failure[] }
    const workload = (name: string) => ({
      name,
      account: { link: name === 'linked' ? { googleAccount: 'a@b' } : {} },
    })
    const options = {
      checkExchange: () => own.check(),
      workloads: () => new Map(pods.map((pod) => [pod, workload(pod) as any])),
      prefetch: async ({ name }: any) => prefetch(name),
      heldByOldDaemon: async () => state.held,
      checkIamCredentials: async () => (state.iamAnswers ? undefined : NO_IAM),
      explain: (failure: Failure) => state.explained.push(failure),
      clock,
      log,
    }
    void proveFitToServe(options, new AbortController().signal).then(() => (state.fit = true))
    return state
  }
  return { clock, sts, own, working, succeed }
}

await t.test(
  'a daemon makes an exchange of its own only after ten minutes without a working one',
  async (t) => {
    const { clock, sts, own, working } = start()
    await own.check()
    for (let round = 0; round < 6; round++) {
      await clock.advance(9 * MINUTE)
      own.noteSuccess()
    }
    t.equal(sts.exchanges, 1)

    sts.down = true
    await clock.advance(10 * MINUTE)
    t.equal(await working(), 0)
    await clock.advance(HOUR)
    t.ok(sts.exchanges < 32, `it backs off: ${sts.exchanges} exchanges`)
    sts.down = false
    await clock.advance(5 * MINUTE)
    t.equal(await working(), 1)
  },
)

await t.test("a successor waits for an exchange, however long, and then for its pods' tokens", async (t) => {
  const { clock, sts, succeed } = start()
  sts.down = true
  const asked: string[] = []
  const state = succeed(['a', 'b'], (pod) => (asked.push(pod) === 1 ? OUTAGE : undefined))
  await clock.advance(HOUR)
  t.same([state.fit, asked], [false, []])
  sts.down = false
  await clock.advance(35 * SECOND)
  t.same([state.fit, asked], [true, ['a', 'b', 'a']])
})

await t.test('a pod whose token never comes holds it up for a minute, and no longer', async (t) => {
  const { clock, succeed } = start()
  const state = succeed(['a'], () => OUTAGE)
  await clock.advance(MINUTE - SECOND)
  t.notOk(state.fit)
  await clock.advance(2 * SECOND)
  t.ok(state.fit)
})

await t.test('an outage that begins after the proof keeps the old daemon too', async (t) => {
  const { clock, sts, succeed } = start()
  const state = succeed(['a'], () => ((sts.down = true), OUTAGE))
  await clock.advance(HOUR)
  t.notOk(state.fit)
})

await t.test(
  'a successor that cannot reach IAM Credentials waits while the old daemon serves a linked pod',
  async (t) => {
    const { clock, succeed } = start()
    const [mended, expired] = [0, 1].map(() =>
      Object.assign(
        succeed(['plain', 'linked'], () => OUTAGE),
        { iamAnswers: false, held: { plain: [{}], linked: [{}] } },
      ),
    )
    await clock.advance(HOUR)
    t.same([mended.fit, expired.fit, mended.explained[0]], [false, false, NO_IAM])

    mended.iamAnswers = true
    expired.held.linked = []
    await clock.advance(2 * MINUTE)
    t.ok(mended.fit, "a fault of the pod's own, such as a spent quota, does not hold it up")
    t.ok(expired.fit, 'nor does a link that the old daemon cannot serve, as where only STS may be reached')
  },
)
