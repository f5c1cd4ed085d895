// `can-i --since` where podmint cannot resolve something on both sides: it is unchanged only if the sources show that.
import t from 'tap'
import { since } from '../../src/tools/iam/answers/run-can-i.ts'
import { APP, account, bind, resource } from '../offline/fixtures.ts'
import {
  APP_WEB,
  After,
  POD,
  PUBLISH,
  accessTo,
  binding,
  inputsOf,
  member,
  planOf,
  planned,
} from './fixtures.ts'

const PUBLISHER = 'roles/pubsub.publisher'
const KEPT = { actions: ['no-op'] }
const link = account(APP, bind('roles/iam.workloadIdentityUser', POD))
const granted = (...binding: Parameters<typeof bind>) => ({
  resources: [link, resource('projects/demo', bind(...binding))],
})

async function outcome(before: unknown[], after: unknown[], googleAccount?: string) {
  const earlier = before.map((inline) => ({ inline }))
  return (await since(inputsOf(after), earlier, { ...APP_WEB, googleAccount })).outcome
}

await t.test('what looks alike is compared by what its source holds', async (t) => {
  const onConfigConnector = (name: string) => [
    {
      apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
      kind: 'IAMPolicyMember',
      metadata: { name: 'a' },
      spec: { member: POD, role: PUBLISHER, resourceRef: { kind: 'PubSubTopic', name } },
    },
  ]
  const onSubnet = (subnetwork: string) => [
    planOf(
      planned(
        'google_compute_subnetwork_iam_member.a',
        { subnetwork, role: 'roles/editor', member: POD, etag: Math.random() },
        KEPT,
      ),
    ),
  ]
  const onAccount = (id: string) => [
    {
      name: `//iam.googleapis.com/projects/demo/serviceAccounts/${id.length}${id.charCodeAt(0)}`,
      iamPolicy: { bindings: [bind('roles/iam.serviceAccountUser', POD)] },
    },
  ]
  const toUnreadMember = (name: string) => [
    { etag: 'a', bindings: [bind(PUBLISHER, `principal://agents.example/${name}`)] },
  ]
  const withBoundary = (id: string) => [
    granted(PUBLISHER, POD),
    planOf(planned('google_iam_principal_access_boundary_policy.a', { details: [id] }, KEPT)),
  ]
  const withTag = (value: string) => [
    granted(PUBLISHER, POD, "resource.matchTag('9/env', 'prod')"),
    planOf(planned('google_tags_tag_binding.a', { tag_value: value }, KEPT)),
  ]
  const inGroup = (group: string) => [
    granted(PUBLISHER, 'group:ops@example.com'),
    planOf(planned('google_cloud_identity_group_membership.a', { group }, KEPT)),
  ]
  const linkedIf = (host: string) => [
    {
      resources: [
        account(APP, bind('roles/iam.workloadIdentityUser', POD, `request.host == '${host}'`)),
        resource('projects/demo', bind(PUBLISHER, `serviceAccount:${APP}`)),
      ],
    },
  ]
  const cases = {
    onConfigConnector,
    onSubnet,
    onAccount,
    toUnreadMember,
    withBoundary,
    withTag,
    inGroup,
    linkedIf,
  }
  for (const [name, sources] of Object.entries(cases)) {
    const as = sources === inGroup || sources === linkedIf ? APP : undefined
    t.same(
      [await outcome(sources('one'), sources('one'), as), await outcome(sources('one'), sources('two'), as)],
      ['yes', 'unknown'],
      name,
    )
  }
  const unrelated = (group: string) => [granted(PUBLISHER, POD), inGroup(group)[1], withTag(group)[1]]
  t.equal(await outcome(unrelated('one'), unrelated('two')), 'yes', 'a plain grant does not depend on them')
})

await t.test('what both sides hide may have changed', async (t) => {
  const role = 'projects/demo/roles/mine'
  const hidden = {
    'a deny policy that an export only names': {
      name: '//iam.googleapis.com/policies/cloudresourcemanager.googleapis.com%2Fprojects%2Fdemo/denypolicies/d',
    },
    "a deny policy's rules": planOf(
      planned('google_iam_deny_policy.d', {
        parent: 'projects/demo',
        name: 'd',
        rules: new After('local.a'),
      }),
    ),
    "a ServiceAccount's annotations": planOf(
      planned('kubernetes_annotations.a', {
        kind: 'ServiceAccount',
        metadata: [APP_WEB.account],
        annotations: new After('local.a'),
      }),
    ),
    "a role's permissions": planOf(
      member({ role }, KEPT),
      planned('google_project_iam_custom_role.r', { role_id: 'mine', permissions: new After('local.a') }),
    ),
  }
  for (const [name, source] of Object.entries(hidden)) {
    const sources = [granted(PUBLISHER, POD), source]
    t.equal(await outcome(sources, sources), 'unknown', name)
  }
})

await t.test("the cluster's project may show on the earlier side only, or on neither", async (t) => {
  const pod = POD.replace('demo', 'acme-prod')
  const topic = planned('google_pubsub_topic.t', { name: 'jobs', project: 'acme-data' })
  t.equal(
    await outcome([planOf(topic, member({ project: 'acme-data', member: pod }))], [planOf(topic)]),
    'no',
  )
  const byHand = (role: string) => [{ resources: [resource('projects/acme-prod', bind(role, pod))] }]
  t.equal(await outcome(byHand(PUBLISHER), byHand('roles/pubsub.viewer')), 'unknown')
})

await t.test('a plan that disables an API puts in doubt what needs it', async (t) => {
  const grants = granted(PUBLISHER, `serviceAccount:${APP}`)
  const without = (api: string, disables = true) => {
    const values = { service: `${api}.googleapis.com`, disable_on_destroy: disables }
    return [grants, planOf(planned('google_project_service.a', values, { actions: ['delete'] }))]
  }
  for (const [sources, expected] of [
    [without('pubsub'), 'unknown'],
    [without('iamcredentials'), 'unknown'],
    [without('sts'), 'unknown'],
    [without('storage'), 'yes'],
    [without('pubsub', false), 'yes'],
  ] as const) {
    t.equal((await accessTo(...sources)).ask(...PUBLISH, 'app/web', APP).outcome, expected)
    t.equal(await outcome([grants], sources, APP), expected)
  }
})

await t.test('a change that the later side does not spell out is still noticed', async (t) => {
  const connector = (kind: string, name: string, spec: object) => ({
    apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
    kind,
    metadata: { name },
    spec,
  })
  const grant = (resourceRef: object) =>
    connector('IAMPolicyMember', 'a', { member: POD, role: PUBLISHER, resourceRef })
  const project = (folder: string) => connector('Project', 'demo', { folderRef: { name: folder } })
  const live = granted(PUBLISHER, POD)
  const onProject = grant({ kind: 'Project', external: 'projects/demo' })
  t.equal(await outcome([live, onProject], [live, onProject]), 'yes')
  t.equal(
    await outcome([live, onProject], [live, project('a')]),
    'unknown',
    'a deleted object beside an export',
  )
  const respelt = grant({ kind: 'Project', external: 'projects/1234567890' })
  t.equal(await outcome([live, onProject], [live, respelt]), 'yes')
  const onFolder = grant({ kind: 'Folder', name: 'a' })
  t.equal(await outcome([onFolder, project('a')], [onFolder, project('a')]), 'yes')
  t.equal(
    await outcome([onFolder, project('a')], [onFolder, project('b')]),
    'unknown',
    'a folder without a number',
  )
  const inner = (folder: string) => [
    onFolder,
    project('in'),
    connector('Folder', 'in', { folderRef: { name: folder } }),
  ]
  t.equal(await outcome(inner('a'), inner('b')), 'unknown', 'the folder above it moves')

  const toApp = resource('projects/demo', bind(PUBLISHER, `serviceAccount:${APP}`))
  const expiring = account(
    APP,
    bind('roles/iam.workloadIdentityUser', POD, "request.time < date('2999-01-01')"),
  )
  const [always, forNow] = [[{ resources: [link, toApp] }], [{ resources: [expiring, toApp] }]]
  t.same([await outcome(always, forNow, APP), await outcome(forNow, always, APP)], ['unknown', 'yes'])

  const toGroup = granted(PUBLISHER, 'group:ops@example.com')
  const groups = (name: string) => ({ groups: { [`${name}@example.com`]: [APP] } })
  t.equal(await outcome([toGroup, groups('ops')], [toGroup, groups('dev')], APP), 'unknown')
  t.equal(await outcome([toGroup, groups('ops')], [toGroup], APP), 'yes', 'one file serves both sides')

  const imported = planned(
    'google_pubsub_topic_iam_binding.b',
    { topic: 'jobs', role: PUBLISHER, members: [] },
    { actions: ['update'], before: { topic: 'jobs', role: PUBLISHER, members: [POD] } },
  )
  Object.assign(imported.change.change, { importing: { id: 'jobs' } })
  t.equal(await outcome([planOf()], [planOf(imported)]), 'no', 'an import that drops a member')
})

await t.test('adding something takes nothing away', async (t) => {
  const toGroup = granted(PUBLISHER, 'group:ops@example.com')
  const joining = planOf(planned('google_cloud_identity_group_membership.a', { group: 'a' }))
  t.equal(await outcome([toGroup], [toGroup, joining], APP), 'yes', 'a member of a group')

  const jobs = planned('google_pubsub_topic.t["jobs"]', { name: 'jobs' }, KEPT)
  jobs.change.change.after_unknown.id = false
  const existing = [jobs, member({}, KEPT)]
  const owner = binding([], { topic: new After('each.value.id', 'each.value') })
  Object.assign(owner.config, { for_each_expression: { references: ['google_pubsub_topic.t'] } })
  for (const name of ['mail', new After('random_id.a.hex')]) {
    const added = planned('google_pubsub_topic.t["mail"]', { name })
    t.equal(
      await outcome([planOf(existing)], [planOf(existing, added, owner)]),
      'yes',
      'a topic with a _binding',
    )
  }
  const bySort = binding([], { topic: new After('google_pubsub_topic.t') })
  const mail = planned('google_pubsub_topic.t["mail"]', { name: 'mail' })
  t.equal(
    await outcome([planOf(existing)], [planOf(existing, mail, bySort)]),
    'unknown',
    'unless it may be on the old one',
  )
})

await t.test('a move is reported once, meets the deny rules there, and shows no secret', async (t) => {
  const lying = (folder: string, more = {}) => [
    {
      resources: [
        { name: 'organizations/9' },
        { ...resource('folders/1', bind('roles/pubsub.viewer', POD)), parent: 'organizations/9' },
        { name: 'folders/2', parent: 'organizations/9' },
        { name: 'projects/demo', parent: folder },
        resource(PUBLISH[1], bind(PUBLISHER, POD)),
      ],
      ...more,
    },
  ]
  const losses = async (before: unknown[], after: unknown[]) =>
    (
      await since(
        inputsOf(after, { defaults: undefined }),
        before.map((inline) => ({ inline })),
        APP_WEB,
      )
    ).text.match(/loses \S+ on \S+/g)
  t.same(await losses(lying('folders/1'), lying('folders/2')), ['loses roles/pubsub.viewer on projects/demo'])
  const denyRule = {
    deniedPrincipals: ['principalSet://goog/public:all'],
    deniedPermissions: ['pubsub.googleapis.com/topics.publish'],
  }
  const denyPolicies = [
    {
      name: 'policies/cloudresourcemanager.googleapis.com%2Ffolders%2F1/denypolicies/d',
      rules: [{ denyRule }],
    },
  ]
  t.same(await losses(lying('folders/2', { denyPolicies }), lying('folders/1', { denyPolicies })), [
    `loses ${PUBLISHER} on ${PUBLISH[1]}`,
  ])

  const bucketIn = (project: string) => [
    { resources: [resource('projects/demo', bind('roles/storage.objectViewer', POD))] },
    planOf(
      planned(
        'google_storage_bucket.b',
        { name: 'hunter2', project, uniform_bucket_level_access: true },
        { sensitive: { name: true } },
      ),
    ),
  ]
  t.same(await losses(bucketIn('demo'), bucketIn('other')), [
    'loses roles/storage.objectViewer on (sensitive',
  ])
  const secretRole = planOf(
    member({ role: 'projects/demo/roles/mine' }, KEPT),
    planned(
      'google_project_iam_custom_role.r',
      { role_id: 'mine', permissions: [PUBLISH[0]] },
      { ...KEPT, sensitive: { permissions: true } },
    ),
  )
  t.equal(await outcome([secretRole], [secretRole]), 'yes')
  t.notMatch((await since(inputsOf([planOf()]), [{ inline: secretRole }], APP_WEB)).text, PUBLISH[0])
})

await t.test('the same condition under other tags is judged again', async (t) => {
  const tagged = (tags: object) => [
    {
      resources: [
        { ...resource(PUBLISH[1], bind(PUBLISHER, POD, "resource.matchTag('9/env', 'prod')")), tags },
      ],
    },
  ]
  const prod = { '9/env': 'prod' }
  t.equal(await outcome(tagged(prod), tagged({ '9/env': 'dev' })), 'no')
  t.equal(await outcome(tagged(prod), tagged({ ...prod, '9/team': 'a' })), 'yes')
})
