import { deepStrictEqual } from 'node:assert'
import { join } from 'node:path'
import fc from 'fast-check'
import t from 'tap'
import { CLOUD_PLATFORM } from '../../../src/base/google/scopes.ts'
import { readRecording } from '../../../src/tools/offline/gateway/recorded-uses.ts'
import { FORMATS, suggest } from '../../../src/tools/offline/gateway/suggest.ts'
import { APP, type Scope, scratch } from '../fixtures.ts'
import { PUBSUB, notingPubsub, notingStorage, startGatewayRig } from './rig.ts'

type Rig = Awaited<ReturnType<typeof startGatewayRig>>
/** Gives the paths of its calls. `fresh` is a name that differs in each run, as a test fixture's does. */
type Step = (fresh: string) => [host: string, method: string, path: string, body?: object][]

const STORAGE = 'storage.googleapis.com'
const upload = (bucket: string, name: string) =>
  `/upload/storage/v1/b/${bucket}/o?uploadType=media&name=${name}`
const topic = (name: string) => `/v1/projects/demo/topics/${name}`
const secret = (name: string) => `/v1/projects/demo/secrets/${name}/versions/latest:access`
const STEPS: Record<string, Step> = {
  read: () => [[STORAGE, 'GET', '/storage/v1/b/reports/o/old']],
  list: () => [[STORAGE, 'GET', '/storage/v1/b/logs/o']],
  upload: (fresh) => [[STORAGE, 'POST', upload('reports', fresh), {}]],
  replace: () => [[STORAGE, 'POST', upload('logs', 'old'), {}]],
  copy: (fresh) => [[STORAGE, 'POST', `/storage/v1/b/reports/o/old/copyTo/b/logs/o/${fresh}`, {}]],
  ownBucket: (fresh) => [
    [STORAGE, 'POST', '/storage/v1/b?project=demo', { name: fresh }],
    [STORAGE, 'POST', upload(fresh, 'a'), {}],
    [STORAGE, 'DELETE', `/storage/v1/b/${fresh}`],
  ],
  publish: () => [[PUBSUB, 'POST', `${topic('events')}:publish`, {}]],
  ownTopic: (fresh) => [
    [PUBSUB, 'PUT', topic(fresh), {}],
    [PUBSUB, 'POST', `${topic(fresh)}:publish`, {}],
  ],
  ownSubscription: (fresh) => [
    [PUBSUB, 'PUT', `/v1/projects/demo/subscriptions/${fresh}`, { topic: 'projects/demo/topics/events' }],
    [PUBSUB, 'POST', `/v1/projects/demo/subscriptions/${fresh}:pull`, {}],
  ],
  secret: () => [['secretmanager.googleapis.com', 'GET', secret('db')]],
  optionalSecret: () => [['secretmanager.googleapis.com', 'GET', secret('absent')]],
}
const ACTORS = ['app/web', 'app/job', 'linked'] as const
type Program = [actor: (typeof ACTORS)[number], step: string][]

async function tokenOf({ offline }: Rig, actor: string) {
  if (actor !== 'linked') return offline.tokenOf(actor)
  return (await offline.iam('generateAccessToken', await offline.tokenOf(), { scope: [CLOUD_PLATFORM] }, APP))
    .body.accessToken
}

await t.test('the policy that suggest prints lets the recorded program run again', async (t) => {
  const files = scratch(t)
  const emulators = { storage: (await notingStorage(t)).url, pubsub: (await notingPubsub(t)).url }
  const secrets = [{ project: undefined, name: 'db', file: files.save('secret', 'db') }]
  let runs = 0

  /** The status of each call. */
  async function run(program: Program, callsFile?: string, policy?: string) {
    const ends: (() => unknown)[] = []
    const scope: Scope = { teardown: (end) => ends.push(end) }
    const rig = await startGatewayRig(scope, { emulators, secrets, callsFile }, { policy })
    const statuses: string[] = []
    for (const [index, [actor, step]] of program.entries()) {
      const token = await tokenOf(rig, actor)
      for (const [host, method, path, body] of STEPS[step]!(`t-${runs}-${index}`))
        statuses.push(`${step} ${(await rig.send(path, { host, method, body, token })).status}`)
    }
    runs++
    for (const end of ends.toReversed()) await end()
    return statuses
  }

  async function recordAndRunAgain(program: Program) {
    const callsFile = join(files.folder, `${runs}.jsonl`)
    const recorded = await run(program, callsFile)
    const { bindings, notes } = await suggest(await readRecording([callsFile]))
    deepStrictEqual(await run(program, undefined, FORMATS.policy(bindings)), recorded)
    return { recorded, bindings, notes }
  }

  const every = await recordAndRunAgain(Object.keys(STEPS).map((step, index) => [ACTORS[index % 3]!, step]))
  t.same(
    every.recorded.filter((status) => !status.endsWith(' 200')),
    ['optionalSecret 404'],
  )
  t.match(every.notes, [/secrets\/absent did not exist/, /creates resources in projects\/demo/])
  t.notMatch(every.bindings.map(({ resource }) => resource).join(), /\/t-\d/)

  const program = fc.array(fc.tuple(fc.constantFrom(...ACTORS), fc.constantFrom(...Object.keys(STEPS))), {
    minLength: 1,
    maxLength: 6,
  })
  await t.resolves(
    fc.assert(
      fc.asyncProperty(program, async (steps) => {
        await recordAndRunAgain(steps)
      }),
      { seed: 1, numRuns: Number(process.env.RUNS ?? 6) },
    ),
  )
})

await t.test('a linked account that the policy lacks is recorded, so that suggest adds it', async (t) => {
  const callsFile = join(scratch(t).folder, 'calls.jsonl')
  t.equal(
    await tokenOf(await startGatewayRig(t, { callsFile }, { policy: { resources: [] } }), 'linked'),
    undefined,
  )
  const policy = FORMATS.policy((await suggest(await readRecording([callsFile]))).bindings)
  t.type(await tokenOf(await startGatewayRig(t, {}, { policy }), 'linked'), 'string')
})
