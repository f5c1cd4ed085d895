// Two oracles on random policies: `can-i` against the gateway, and `--since` against `can-i` on both sides.
// The third, which needs OpenTofu, is in terraform.suite.ts.
import fc from 'fast-check'
import t from 'tap'
import type { Change } from '../../src/tools/iam/answers/compare.ts'
import { since } from '../../src/tools/iam/answers/run-can-i.ts'
import { APP_WEB, POD, accessTo, inputsOf } from '../iam/fixtures.ts'
import { APP, FIXED, WEB, bind, resource } from '../offline/fixtures.ts'
import { PUBSUB, notingPubsub, notingStorage, startGatewayRig } from '../offline/gateway/rig.ts'

const BUCKET = 'projects/_/buckets/reports'
const TOPIC = 'projects/demo/topics/jobs'

const member = fc.constantFrom(
  WEB,
  POD,
  `serviceAccount:${APP}`,
  `serviceAccount:${APP}`,
  `principalSet://${FIXED}/namespace/app`,
  'group:ops@example.com',
  'projectViewer:demo',
)
const role = fc.constantFrom(
  'roles/pubsub.publisher',
  'roles/pubsub.editor',
  'roles/storage.objectViewer',
  'roles/storage.objectAdmin',
  'roles/viewer',
)
const condition = fc.option(
  fc.constantFrom(
    `resource.name.startsWith('${BUCKET}/objects/tmp/')`,
    "resource.type != 'storage.googleapis.com/Object'",
    "request.time < date('2020-01-01')",
    "resource.matchTag('9/env', 'prod')",
  ),
  { freq: 2, nil: undefined },
)
const bindings = fc.array(
  fc
    .tuple(role, member, condition)
    .map(([role, member, when]) => bind(role, member, role === 'roles/viewer' ? undefined : when)),
  { maxLength: 4 },
)
const principals = fc.subarray([
  WEB,
  `principal://iam.googleapis.com/projects/-/serviceAccounts/${APP}`,
  'principalSet://goog/group/ops@example.com',
])
const denyRule = fc.record({
  deniedPrincipals: fc.oneof(principals, fc.constant(['principalSet://goog/public:all'])),
  exceptionPrincipals: principals,
  deniedPermissions: fc.subarray([
    'storage.googleapis.com/objects.delete',
    'storage.googleapis.com/objects.*',
    'pubsub.googleapis.com/*.*',
  ]),
})
const parts = {
  onProject: bindings,
  onBucket: bindings,
  onTopic: bindings,
  rules: fc.array(fc.record({ denyRule }), { maxLength: 1 }),
  uniformAccess: fc.constantFrom(true, true, true, false),
  parent: fc.constantFrom('projects/demo', 'projects/demo', 'projects/other'),
  groups: fc.constantFrom<object>({}, { 'ops@example.com': [APP] }, { 'ops@example.com': [] }),
  tags: fc.constantFrom({ '9/env': 'prod' }, { '9/env': 'dev' }),
  folder: fc.constantFrom('folders/1', 'folders/2'),
  onFolder: bindings,
  denyPoint: fc.constantFrom('projects%2Fdemo', 'folders%2F1'),
  linker: fc.constantFrom(POD, POD, POD, POD.replace('web', 'db')),
}
const anyParts = fc.record(parts)
type Parts = typeof anyParts extends fc.Arbitrary<infer T> ? T : never

const policyOf = ({
  onProject,
  onBucket,
  onTopic,
  rules,
  uniformAccess,
  parent,
  groups,
  linker,
  tags,
  folder,
  onFolder,
  denyPoint,
}: Parts) => ({
  resources: [
    { name: 'organizations/9' },
    { ...resource('folders/1', ...onFolder), parent: 'organizations/9' },
    { name: 'folders/2', parent: 'organizations/9' },
    { ...resource('projects/demo', ...onProject), parent: folder, tags },
    { name: 'projects/other', parent: 'folders/2' },
    // So that a grant on the folder always reaches something.
    { name: 'projects/third', parent: 'folders/1', tags: { '9/env': 'prod' } },
    { name: 'projects/_/buckets/third', parent: 'projects/third' },
    // Google takes no basic role on a bucket, and no condition on one without uniform access.
    {
      ...resource(
        BUCKET,
        ...onBucket.filter(({ role, condition }) => role !== 'roles/viewer' && (uniformAccess || !condition)),
      ),
      parent,
      uniformAccess,
    },
    { name: 'projects/_/buckets/plain', parent: 'projects/demo' },
    resource(TOPIC, ...onTopic),
    resource(`projects/demo/serviceAccounts/${APP}`, bind('roles/iam.workloadIdentityUser', linker)),
  ],
  denyPolicies: [
    { name: `policies/cloudresourcemanager.googleapis.com%2F${denyPoint}/denypolicies/d`, rules },
  ],
  groups,
})

await t.test('the gateway lets a call through exactly when can-i says yes', async (t) => {
  const emulators = { storage: (await notingStorage(t)).url, pubsub: (await notingPubsub(t)).url }
  const seen = new Set<string>()
  const property = fc.asyncProperty(anyParts, async (drawn) => {
    const policy = policyOf(drawn)
    const ends: (() => unknown)[] = []
    const { offline, send, grpc } = await startGatewayRig(
      { teardown: (end) => ends.push(end) },
      { emulators },
      { policy },
    )
    try {
      const { ask } = await accessTo(policy)
      const federated = await offline.tokenOf()
      const linked = await offline.iam('generateAccessToken', federated, {
        scope: ['https://www.googleapis.com/auth/cloud-platform'],
      })
      for (const [email, token] of [
        [undefined, federated],
        [APP, linked.body.accessToken],
      ]) {
        const storage = async (method: string, path: string) =>
          (await send(`/storage/v1/b/reports/o${path}`, { method, token })).status! < 300
        const publish = async () =>
          (await grpc('google.pubsub.v1.Publisher/Publish', { topic: TOPIC }, { host: PUBSUB, token }))
            .code === 0
        for (const [permission, name, call] of [
          ['storage.objects.get', 'gs://reports/tmp/old', () => storage('GET', '/tmp%2Fold')],
          ['storage.objects.delete', 'gs://reports/old', () => storage('DELETE', '/old')],
          ['storage.objects.list', 'gs://reports/tmp/', () => storage('GET', '?prefix=tmp/')],
          ['pubsub.topics.publish', TOPIC, publish],
        ] as const) {
          const { outcome } = ask(permission, name, 'app/web', email)
          const passed = token !== undefined && (await call())
          if (passed !== (outcome === 'yes')) throw new Error(`${permission} as ${email}: ${outcome}`)
          seen.add(`${permission} ${outcome}`)
        }
      }
    } finally {
      for (const end of ends.reverse()) await end()
    }
  })
  await t.resolves(fc.assert(property, { seed: 7, numRuns: 60 }))
  t.equal(seen.size, 12, 'each call had each outcome')
})

await t.test('--since misses no answer that turns, and is certain only of one that does', async (t) => {
  const questions = [
    ...['get', 'delete', 'list'].flatMap((verb) =>
      ['reports/objects/a', 'reports/objects/tmp/a', 'plain/objects/a', 'third/objects/a'].map((path) => [
        `storage.objects.${verb}`,
        `projects/_/buckets/${path}`,
      ]),
    ),
    ...['publish', 'get'].flatMap((verb) =>
      [TOPIC, 'projects/demo/topics/mail', 'projects/third/topics/a'].map((name) => [
        `pubsub.topics.${verb}`,
        name,
      ]),
    ),
  ] as [string, string][]
  const seen = new Set<string>()
  const edits = fc.record(parts, { requiredKeys: [] })
  const property = fc.asyncProperty(
    anyParts,
    edits,
    fc.subarray(Object.keys(parts), { maxLength: 2 }),
    fc.boolean(),
    async (drawn, edits, keys, isLinked) => {
      const edit = Object.fromEntries(Object.entries(edits).filter(([key]) => keys.includes(key)))
      const [before, after] = [policyOf(drawn), policyOf({ ...drawn, ...edit })]
      const googleAccount = isLinked ? APP : undefined
      const sides = [await accessTo(before), await accessTo(after)]
      const answers = sides.map(({ ask }) =>
        questions.map((question) => ask(...question, 'app/web', googleAccount).outcome),
      )
      const report = await since(inputsOf([after]), [{ inline: before }], { ...APP_WEB, googleAccount })
      const [change] = report.json as Change[]
      if (change && JSON.stringify(before) === JSON.stringify(after))
        throw new Error(`no edit, but ${report.text}`)
      for (const [differences = [], from, to] of [
        [change?.loses, ...answers],
        [change?.gains, ...answers.toReversed()],
      ] as [Change['loses'], string[], string[]][]) {
        const turned = questions.filter((_, at) => from[at] === 'yes' && to[at] !== 'yes')
        for (const [permission, name] of turned)
          if (!differences.some(({ permissions }) => permissions.includes(permission)))
            throw new Error(`it misses ${permission} on ${name}`)
        for (const { permissions, certain } of differences) {
          seen.add(String(certain))
          for (const permission of certain ? permissions : []) {
            const turns = questions.flatMap(([asked], at) =>
              asked === permission ? from[at] === 'yes' && to[at] === 'no' : [],
            )
            if (turns.length > 0 && !turns.includes(true))
              throw new Error(`${permission} does not turn: ${report.text}`)
          }
        }
      }
    },
  )
  await t.resolves(fc.assert(property, { seed: 8, numRuns: 700 }))
  t.equal(seen.size, 2, 'there were certain differences and uncertain ones')
})
