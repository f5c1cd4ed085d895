// What holds once a plan is applied, beside what other sources said before it.
import t from 'tap'
import * as canI from '../../src/tools/iam/answers/run-can-i.ts'
import { APP, ORDINARY, account, bind, resource } from '../offline/fixtures.ts'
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
const [KEPT, DELETED] = [{ actions: ['no-op'] }, { actions: ['delete'] }]
const outcome = async (...sources: unknown[]) => (await accessTo(...sources)).ask(...PUBLISH).outcome
const asState = (...resources: ReturnType<typeof planned>[]) => ({
  format_version: '1.0',
  values: {
    root_module: { resources: resources.map(({ change }) => ({ ...change, values: change.change.after })) },
  },
})
const denying = (rule = {}) => ({
  parent: 'cloudresourcemanager.googleapis.com%2Fprojects%2Fdemo',
  name: 'd',
  rules: [
    {
      deny_rule: [
        {
          denied_principals: ['principalSet://goog/public:all'],
          denied_permissions: ['pubsub.googleapis.com/topics.publish'],
          ...rule,
        },
      ],
    },
  ],
})

await t.test('a deletion counts by when it happens, and whether it does', async (t) => {
  const before = { topic: 'jobs', role: PUBLISHER, member: POD }
  t.equal(
    await outcome(planOf(member({}, { actions: ['create', 'delete'], before }))),
    'unknown',
    'the old form goes last',
  )
  const deleted = (more = {}) => planned('google_iam_deny_policy.old', { ...denying(), ...more }, DELETED)
  t.equal(await outcome(planOf(member(), deleted())), 'yes')
  t.equal(await outcome(planOf(member(), deleted({ deletion_policy: 'ABANDON' }))), 'no')
  t.equal(
    await outcome(planOf(member(), planned('google_iam_deny_policy.new', denying()), deleted())),
    'no',
    'renamed',
  )

  const other = 'user:a@example.com'
  const replaced = planned(
    'google_pubsub_topic_iam_binding.b',
    { topic: 'jobs', role: 'roles/pubsub.viewer', members: [other] },
    { actions: ['delete', 'create'], before: { topic: 'jobs', role: PUBLISHER, members: [other] } },
  )
  t.equal(
    await outcome({ resources: [resource(PUBLISH[1], bind(PUBLISHER, POD))] }, planOf(replaced)),
    'no',
    'its old role is emptied',
  )
})

await t.test('a plan outranks a state or an export, in any order', async (t) => {
  const inBothOrders = async (old: unknown, plan: unknown, email?: string) => [
    (await accessTo(old, plan)).ask(...PUBLISH, 'app/web', email).outcome,
    (await accessTo(plan, old)).ask(...PUBLISH, 'app/web', email).outcome,
  ]
  const exported = [
    {
      name: '//cloudresourcemanager.googleapis.com/folders/1',
      ancestors: ['folders/1', 'organizations/9'],
      iamPolicy: { bindings: [bind(PUBLISHER, POD)] },
    },
    { name: '//cloudresourcemanager.googleapis.com/folders/2', ancestors: ['folders/2', 'organizations/9'] },
    {
      name: '//cloudresourcemanager.googleapis.com/projects/1234567890',
      ancestors: ['projects/1234567890', 'folders/3', 'folders/1', 'organizations/9'],
    },
  ]
  const project = (folder: unknown) => planned('google_project.p', { project_id: 'demo', folder_id: folder })
  const folder = (parent: string) => planned('google_folder.f', { name: 'folders/3', parent })
  for (const [moved, expected] of [
    [project('3'), 'yes'],
    [project('2'), 'no'],
    [project(new After('google_folder.new.name')), 'unknown'],
    [folder('folders/1'), 'yes'],
    [folder('folders/2'), 'no'],
  ] as const)
    t.same(await inBothOrders(exported, planOf(moved)), [expected, expected])
  const listing = { resources: [{ name: 'folders/3' }, { name: 'projects/demo', parent: 'folders/3' }] }
  t.equal(
    await outcome(exported, planOf(project(new After('local.a'))), listing),
    'yes',
    'a file settles a hidden parent',
  )
  t.equal(await outcome(exported, asState(project('3')), planOf(project('2'))), 'no')

  const provider = (namespace: string) =>
    planned('google_iam_workload_identity_pool_provider.p', {
      project: 'demo',
      workload_identity_pool_id: 'on-prem',
      workload_identity_pool_provider_id: 'kube',
      attribute_mapping: { 'google.subject': 'assertion.sub' },
      attribute_condition: `assertion['kubernetes.io'].namespace == '${namespace}'`,
      oidc: [{ issuer_uri: 'https://issuer.test' }],
    })
  const toPool = member({ member: `principalSet://${ORDINARY}/*` })
  t.same(await inBothOrders(asState(provider('app')), planOf(provider('shop'), toPool)), ['no', 'no'])

  const app = (disabled: boolean) => planned('google_service_account.a', { email: APP, disabled })
  const link = planned('google_project_iam_member.a', {
    project: 'demo',
    role: 'roles/iam.workloadIdentityUser',
    member: POD,
  })
  const enabling = planOf(app(false), link, member({ member: `serviceAccount:${APP}` }))
  t.same(await inBothOrders(asState(app(true)), enabling, APP), ['yes', 'yes'])
  const unset = {
    apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
    kind: 'IAMServiceAccount',
    metadata: { name: 'app', annotations: { 'cnrm.cloud.google.com/project-id': 'demo' } },
  }
  const disabled = asState(app(true), link, member({ member: `serviceAccount:${APP}` }))
  t.same(await inBothOrders(disabled, unset, APP), ['no', 'no'], 'but not by what it leaves unset')
})

await t.test('a hand-written rule does not know what only a plan lists', async (t) => {
  const rule = {
    deniedPrincipals: ['principalSet://goog/public:all'],
    deniedPermissions: ['pubsub.googleapis.com/*.*'],
  }
  const deny = (point: string, more = {}) => ({
    name: `policies/cloudresourcemanager.googleapis.com%2F${point}/denypolicies/d`,
    rules: [{ denyRule: { ...rule, ...more } }],
  })
  const plan = planOf(member())
  const ifTagged = deny('projects%2Fdemo', {
    denialCondition: { expression: "resource.matchTag('9/env', 'prod')" },
  })
  const untagged = { resources: [{ name: 'projects/demo', tags: {} }] }
  t.equal(await outcome(plan, deny('organizations%2F9')), 'unknown')
  t.equal(await outcome(plan, ifTagged), 'unknown')
  t.equal(await outcome(plan, ifTagged, untagged), 'yes')
  t.equal(
    await outcome(planOf(member(), planned('google_tags_tag_binding.t', {})), ifTagged, untagged),
    'unknown',
  )

  const toGroup = {
    resources: [
      account(APP, bind('roles/iam.workloadIdentityUser', POD)),
      resource(PUBLISH[1], bind(PUBLISHER, 'group:Ops@example.com')),
    ],
  }
  const listing = (...accounts: string[]) => ({ groups: { 'ops@example.com': accounts } })
  const asApp = async (...sources: unknown[]) =>
    (await accessTo(toGroup, ...sources)).ask(...PUBLISH, 'app/web', APP).outcome
  t.equal(await asApp(listing(APP), listing()), 'yes', 'lists add up')
  t.equal(await asApp(listing()), 'no')
  t.equal(await asApp(listing(), planOf(planned('google_cloud_identity_group_membership.m', {}))), 'unknown')
})

await t.test("a plan's default project is not taken from a bucket that exists", async (t) => {
  const bucket = planned('google_storage_bucket.b', { name: 'old' }, KEPT)
  Object.assign(bucket.change.change.after!, { project: 'elsewhere' })
  t.equal(await outcome(planOf(bucket, member())), 'yes')
})

await t.test('a plan that Google would reject is refused', async (t) => {
  const onBucket = (values: object) =>
    planned('google_storage_bucket_iam_member.a', {
      bucket: 'b',
      role: 'roles/storage.objectViewer',
      member: POD,
      ...values,
    })
  const isPrivate = planned('google_storage_bucket.b', {
    name: 'b',
    uniform_bucket_level_access: true,
    public_access_prevention: 'enforced',
  })
  const deny = (rule: object) => planned('google_iam_deny_policy.d', denying(rule))
  for (const [resources, message] of [
    [[member({ role: 'projects/shared/roles/mine' })], /can be granted only in projects\/shared/],
    [[member({ role: 'roles/storage.legacyBucketReader' })], /only for buckets/],
    [[onBucket({ role: 'roles/owner' })], /no roles\/owner on a bucket/],
    [[deny({ denied_principals: [POD] })], /starts with principal:/],
    [[deny({ denied_permissions: [PUBLISH[0]] })], /has the form storage.googleapis.com/],
    [
      [deny({ denial_condition: [{ expression: "request.time < timestamp('2030-01-01T00:00:00Z')" }] })],
      /only tags/,
    ],
  ] as const)
    await t.rejects(accessTo(planOf(...resources)), { kind: 'invalid', message })
  const wasPublic = {
    resources: [resource('projects/_/buckets/b', bind('roles/storage.objectViewer', 'allUsers'))],
  }
  t.equal((await accessTo(wasPublic, planOf(isPrivate))).ask('storage.objects.get', 'gs://b/a').outcome, 'no')
})

await t.test('a fix never fights what owns the role', async (t) => {
  const dataset = planned('google_bigquery_dataset.d', {
    dataset_id: 'sales',
    access: [{ role: 'READER', domain: 'example.com' }],
  })
  const READ = ['bigquery.tables.getData', 'projects/demo/datasets/sales'] as const
  t.match((await accessTo(planOf(dataset))).ask(...READ).fix, { addTo: 'google_bigquery_dataset.d' })
  const beside = planned('google_bigquery_dataset_iam_member.m', {
    dataset_id: 'sales',
    role: 'roles/bigquery.dataViewer',
    member: POD,
  })
  t.equal((await accessTo(planOf(dataset, beside))).ask(...READ).outcome, 'unknown')
  t.has((await accessTo(planOf(binding([], { topic: new After('local.a') })))).ask(...PUBLISH), {
    outcome: 'no',
    fix: undefined,
  })
  t.match((await canI.who(inputsOf([planOf(dataset)]), ...READ)).json, [{ name: 'domain:example.com' }])
})

await t.test('who-can lists all who hold it, and nobody who has gone', async (t) => {
  const exported = {
    resources: [
      resource(
        PUBLISH[1],
        ...['user:ann@example.com', 'deleted:user:bob@example.com?uid=1', `serviceAccount:${APP}`].map(
          (one) => bind(PUBLISHER, one),
        ),
      ),
      account(APP, bind('roles/iam.serviceAccountKeyAdmin', 'user:keys@example.com')),
    ],
  }
  const plan = planOf(
    member({ member: 'user:Ann@example.com' }, DELETED),
    planned('google_logging_project_sink.s', { writer_identity: new After() }),
    planned('google_pubsub_topic_iam_member.sink', {
      topic: 'jobs',
      role: PUBLISHER,
      member: new After('google_logging_project_sink.s.writer_identity'),
    }),
  )
  const { json } = await canI.who(inputsOf([exported, plan]), ...PUBLISH)
  t.same(
    (json as { name: string }[]).map(({ name }) => name),
    [`serviceAccount:${APP}`, "(one of Google's own agents)", 'user:keys@example.com'],
  )
})

await t.test("a pool that says nothing of Kubernetes is not taken for the cluster's", async (t) => {
  const plan = planOf(
    planned('google_iam_workload_identity_pool_provider.ci', {
      workload_identity_pool_id: 'on-prem',
      workload_identity_pool_provider_id: 'jenkins',
      attribute_mapping: { 'google.subject': 'assertion.sub' },
      oidc: [{ issuer_uri: 'https://issuer.test' }],
    }),
    member({ member: `principalSet://${ORDINARY}/*` }),
  )
  t.match((await canI.ask(inputsOf([plan]), APP_WEB, ...PUBLISH)).json, {
    outcome: 'unknown',
    fix: undefined,
    notes: [/give --provider/],
  })
  t.equal((await canI.list(inputsOf([plan]), APP_WEB)).outcome, 'unknown')
  const onGke = inputsOf([plan], { defaults: { projectId: false, cluster: false } })
  t.equal((await canI.ask(onGke, APP_WEB, ...PUBLISH)).outcome, 'no')
})

await t.test("Config Connector's external names and parents are read, or left in doubt", async (t) => {
  const object = (kind: string, name: string, spec: object) => ({
    apiVersion: 'iam.cnrm.cloud.google.com/v1beta1',
    kind,
    metadata: { name },
    spec,
  })
  const on = (kind: string, external: string) =>
    object('IAMPolicyMember', 'a', { member: POD, role: PUBLISHER, resourceRef: { kind, external } })
  t.equal(await outcome(on('PubSubTopic', `//pubsub.googleapis.com/${PUBLISH[1]}`)), 'yes')
  t.equal(await outcome(on('PubSubTopic', 'demo/jobs')), 'unknown')
  t.equal(await outcome(object('PubSubTopic', 'jobs', { projectRef: { external: '' } })), 'no')
  t.equal(
    await outcome(on('Folder', '7'), object('Project', 'demo', { folderRef: { external: '7' } })),
    'yes',
  )
})

await t.test("a dataset's dynamic access list shows by what the plan awaits or changes", async (t) => {
  const READ = ['bigquery.tables.getData', 'projects/demo/datasets/sales'] as const
  const dataset = (values: object, options = {}) => {
    const one = planned('google_bigquery_dataset.d', { dataset_id: 'sales', ...values }, options)
    delete one.config.expressions.access
    return one
  }
  const awaiting = async (...attribute: unknown[]) => {
    const connection = planned('google_bigquery_connection.c', { cloud_resource: new After() })
    const plan = JSON.parse(planOf(dataset({ access: new After() }), connection))
    const relevant_attributes = [{ resource: connection.change.address, attribute }]
    return (await accessTo({ ...plan, relevant_attributes })).ask(...READ).outcome
  }
  t.same([await awaiting('id'), await awaiting('cloud_resource', 0, 'service_account_id')], ['no', 'unknown'])

  const entry = { role: 'READER', iam_member: POD }
  const grant = planned(
    'google_bigquery_dataset_iam_member.m',
    { dataset_id: 'sales', role: 'roles/bigquery.dataViewer', member: POD },
    KEPT,
  )
  const updated = async (access: object[]) => {
    const before = { dataset_id: 'sales', access: [entry] }
    return (await accessTo(planOf(dataset({ access }, { actions: ['update'], before }), grant))).ask(...READ)
      .outcome
  }
  t.same([await updated([entry]), await updated([])], ['yes', 'unknown'])
})

await t.test('an answer about what the plan deletes says so, and offers no fix there', async (t) => {
  const { ask } = await accessTo(
    planOf(planned('google_pubsub_topic.t', { name: 'jobs', project: 'demo' }, DELETED)),
  )
  t.match(ask(...PUBLISH), { notes: [/is deleted by google_pubsub_topic.t/], fix: undefined })
})

await t.test('a secret annotation hides only the link that it is', async (t) => {
  const withSecret = (key: string, name: string) =>
    planOf(
      member(),
      planned(
        'kubernetes_service_account_v1.a',
        { metadata: [{ namespace: 'app', name, annotations: { [key]: 'hunter2' } }] },
        { sensitive: { metadata: [{ annotations: { [key]: true } }] } },
      ),
    )
  const ask = (plan: string) => canI.ask(inputsOf([plan]), APP_WEB, ...PUBLISH)
  const LINK = 'iam.gke.io/gcp-service-account'
  t.equal((await ask(withSecret('example.com/token', 'web'))).outcome, 'yes')
  t.equal((await ask(withSecret(LINK, 'db'))).outcome, 'yes')
  const hidden = await ask(withSecret(LINK, 'web'))
  t.equal(hidden.outcome, 'unknown')
  t.notMatch(JSON.stringify(hidden), 'hunter2')
})
