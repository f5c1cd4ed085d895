import t from 'tap'
import { loadAccess } from '../../src/tools/iam/answers/load.ts'
import { formatAnswer, formatList } from '../../src/tools/iam/answers/answer-text.ts'
import { since } from '../../src/tools/iam/answers/run-can-i.ts'
import { APP, ORDINARY, SITE, bind, resource, scratch } from '../offline/fixtures.ts'
import {
  APP_WEB as WEB,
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

const role = 'roles/pubsub.publisher'
const OTHER = 'serviceAccount:demo.svc.id.goog[app/db]'
const outcome = async (...sources: unknown[]) => (await accessTo(...sources)).ask(...PUBLISH).outcome

await t.test("a binding's resource is named in each way that the provider takes", async (t) => {
  const KEY = 'projects/demo/locations/eu/keyRings/r/cryptoKeys/k'
  const cases: [string, object, string][] = [
    ['project', { project: 'other' }, 'projects/other'],
    ['folder', { folder: 'folders/7' }, 'folders/7'],
    ['folder', { folder: '7' }, 'folders/7'],
    ['organization', { org_id: '42' }, 'organizations/42'],
    ['storage_bucket', { bucket: 'b/reports' }, 'projects/_/buckets/reports'],
    [
      'storage_managed_folder',
      { bucket: 'reports', managed_folder: 'a/b/' },
      'projects/_/buckets/reports/managedFolders/a/b',
    ],
    ['pubsub_topic', { topic: 'projects/other/topics/t' }, 'projects/other/topics/t'],
    ['pubsub_subscription', { subscription: 's', project: 'other' }, 'projects/other/subscriptions/s'],
    ['secret_manager_secret', { secret_id: 'projects/1234567890/secrets/s' }, 'projects/demo/secrets/s'],
    [
      'service_account',
      { service_account_id: `projects/-/serviceAccounts/${APP}` },
      `projects/demo/serviceAccounts/${APP}`,
    ],
    ['bigquery_table', { dataset_id: 'd', table_id: 't' }, 'projects/demo/datasets/d/tables/t'],
    [
      'artifact_registry_repository',
      { location: 'eu', repository: 'r' },
      'projects/demo/locations/eu/repositories/r',
    ],
    ['kms_crypto_key', { crypto_key_id: KEY }, KEY],
    ['kms_crypto_key', { crypto_key_id: 'demo/eu/r/k' }, KEY],
    ['kms_crypto_key', { crypto_key_id: 'eu/r/k' }, KEY],
    ['spanner_database', { instance: 'i', database: 'd' }, 'projects/demo/instances/i/databases/d'],
    ['cloud_run_v2_service', { location: 'eu', name: 's' }, 'projects/demo/locations/eu/services/s'],
  ]
  for (const [type, values, resource] of cases) {
    const access = await accessTo(
      planOf(planned(`google_${type}_iam_member.a`, { ...values, role, member: POD })),
    )
    t.same([access.list(WEB).bindings.map((one) => one.resource), access.warnings], [[resource], []], type)
  }
})

await t.test('what cannot be resolved is named, and puts in doubt only what it could grant', async (t) => {
  const topics = ['jobs', 'mail'].map((name) => planned(`google_pubsub_topic.t["${name}"]`, { name }))
  const lost = await accessTo(planOf(member({ topic: new After('local.topic') })))
  t.match(lost.warnings, [/1 of 1 IAM resources could not be resolved: google_pubsub_topic_iam_member.a/])
  t.match(lost.ask(...PUBLISH), {
    outcome: 'unknown',
    doubts: [{ where: 'google_pubsub_topic_iam_member.a' }],
  })
  t.equal(lost.ask(...PUBLISH, 'app/db').outcome, 'no', 'another caller')
  t.equal(lost.ask('pubsub.topics.delete', PUBLISH[1]).outcome, 'no', 'another permission')
  t.equal(lost.ask('pubsub.topics.create', 'projects/demo').outcome, 'no', 'another kind of resource')

  const either = await accessTo(
    planOf(...topics, member({ topic: new After('google_pubsub_topic.t', 'each.key') })),
  )
  t.same(
    ['jobs', 'mail', 'else'].map((name) => either.ask(PUBLISH[0], `projects/demo/topics/${name}`).outcome),
    ['unknown', 'unknown', 'no'],
  )

  for (const unknown of [
    { member: new After('local.a') },
    { role: new After('local.a') },
    { condition: new After('local.a') },
    { member: 'principal://agents.example/new' },
  ])
    t.equal(await outcome(planOf(member(unknown))), 'unknown', Object.keys(unknown)[0])
  const viaAccount = async (email: unknown, attribute: string) => {
    const account = planned('google_service_account.a', { account_id: 'app', email, unique_id: new After() })
    const access = await accessTo(
      planOf(account, member({ member: new After(`google_service_account.a.${attribute}`) })),
    )
    return access.world.decide({ kind: 'google', email: APP }, ...PUBLISH).outcome
  }
  t.equal(await viaAccount(new After(), 'email'), 'yes', 'an email follows from the ID and the project')
  t.equal(await viaAccount(APP, 'unique_id'), 'unknown')
  const agent = planned('google_project_service_identity.a', { email: new After() })
  t.equal(
    await outcome(planOf(agent, member({ member: new After('google_project_service_identity.a.email') }))),
    'no',
    "Google's own agent",
  )
  const foreign = planned('google_compute_subnetwork_iam_member.a', { role: 'roles/editor', member: POD })
  t.equal(await outcome(planOf(foreign)), 'no', 'a kind that podmint lacks is no topic')
  t.equal(
    (await accessTo(planOf(foreign))).ask('compute.subnetworks.use', 'projects/demo/regions/r/subnetworks/s')
      .outcome,
    'unknown',
  )
  t.equal(
    await outcome(planOf(planned('google_folder_iam_member.a', { folder: '7', role, member: POD }))),
    'unknown',
    'a folder that may hold the project',
  )
})

await t.test('a _binding owns its role, and a _policy its resource', async (t) => {
  const exported = { resources: [resource(PUBLISH[1], bind(role, POD))] }
  const policy = (members: string[]) =>
    planned('google_pubsub_topic_iam_policy.p', {
      topic: 'jobs',
      policy_data: JSON.stringify({ bindings: [{ role, members }] }),
    })
  t.equal(await outcome(exported, planOf(member({ member: OTHER }))), 'yes', 'a _member only adds')
  t.equal(await outcome(exported, planOf(binding([OTHER]))), 'no')
  t.equal(await outcome(exported, planOf(binding([OTHER], { role: 'roles/pubsub.viewer' }))), 'yes')
  t.equal(
    await outcome(exported, planOf(binding([OTHER], { condition: [{ title: 'a', expression: 'true' }] }))),
    'yes',
  )
  t.equal(await outcome(exported, planOf(policy([]))), 'no')
  t.equal(await outcome(planOf(member(), policy([POD]))), 'yes')
  const fighting = await accessTo(planOf(member(), binding([OTHER])))
  t.equal(fighting.ask(...PUBLISH).outcome, 'unknown', 'two resources that undo each other')
  t.match(fighting.warnings, [/iam_member\.a: .*iam_binding\.b removes what this grants/])

  const deleted = planOf(member({}, { actions: ['delete'] }))
  t.match((await accessTo(exported, deleted)).ask(...PUBLISH), {
    outcome: 'no',
    fix: { role, member: POD, form: 'terraform' },
  })
  const before = { topic: 'jobs', role, member: POD }
  t.equal(
    await outcome(planOf(member({}, { actions: ['delete', 'create'], before }))),
    'yes',
    'a replacement',
  )
  t.equal(
    await outcome(exported, planOf(member({ member: OTHER }, { actions: ['delete', 'create'], before }))),
    'no',
  )
})

await t.test('a deleted or disabled account gives no token, and a plan redefines a role', async (t) => {
  const link = planned('google_project_iam_member.a', {
    project: 'demo',
    role: 'roles/iam.workloadIdentityUser',
    member: POD,
  })
  const asApp = async (values: object, actions: string[]) =>
    (
      await accessTo(
        planOf(
          link,
          member({ member: `serviceAccount:${APP}` }),
          planned('google_service_account.a', { account_id: 'app', ...values }, { actions }),
        ),
      )
    ).ask(...PUBLISH, 'app/web', APP)
  t.ok((await asApp({}, ['create'])).allowed)
  t.match(await asApp({}, ['delete']), { outcome: 'no', notes: [/is deleted by google_service_account.a/] })
  t.match(await asApp({ disabled: true }, ['create']), { outcome: 'no', notes: [/is disabled/] })

  const name = 'projects/demo/roles/mine'
  const earlier = { roles: { [name]: [PUBLISH[0]] }, resources: [resource(PUBLISH[1], bind(name, POD))] }
  const narrowed = planOf(
    planned('google_project_iam_custom_role.r', { role_id: 'mine', permissions: ['pubsub.topics.get'] }),
  )
  t.same([await outcome(earlier, narrowed), await outcome(narrowed, earlier)], ['no', 'no'])
})

await t.test('the project is taken from the plan unless a flag gives it', async (t) => {
  const principal = (project: string) =>
    `principal://iam.googleapis.com/projects/77/locations/global/workloadIdentityPools/${project}.svc.id.goog/subject/ns/app/sa/web`
  const load = (...projects: string[]) =>
    loadAccess({
      policy: [{ inline: planOf(binding(projects.map(principal), { project: 'acme-prod' })) }],
      site: SITE,
      defaults: { projectId: true, projectNumber: true },
    })
  const asked = { ...WEB, permission: PUBLISH[0], resource: 'projects/acme-prod/topics/jobs' }
  t.match(
    (await load('acme-prod')).canI(asked),
    { outcome: 'unknown', doubts: [{ why: /--project-number/ }] },
    "a member's own number may be the slip",
  )
  const project = planOf(planned('google_project.p', { project_id: 'acme-prod', number: '77' }))
  const confirmed = inputsOf([project, planOf(binding([principal('acme-prod')], { project: 'acme-prod' }))])
  t.ok((await loadAccess(confirmed)).canI({ ...asked, resource: 'projects/77/topics/jobs' }).allowed)
  await t.rejects(load('acme-prod', 'acme-test'), {
    kind: 'invalid',
    message: /acme-prod, acme-test.*--project-id/,
  })
})

await t.test('nothing that a plan marks as sensitive is shown', async (t) => {
  const secrets = [
    { member: 'serviceAccount:demo.svc.id.goog[hunter2/web]' },
    { member: 'hunter2' },
    { role: 'roles/hunter2' },
    { topic: 'hunter2' },
    { project: 'hunter2' },
    { condition: [{ title: 'a', expression: 'hunter2 +' }] },
    { condition: [{ title: 'a', expression: "resource.name != 'hunter2'" }] },
    { condition: [{ title: 'hunter2', expression: 'true' }] },
  ]
  for (const values of secrets) {
    const plan = planOf(
      member(values, { actions: ['no-op'], sensitive: { [Object.keys(values)[0]!]: true } }),
    )
    const access = await accessTo(plan)
    const answers = [access.ask(...PUBLISH), access.ask('storage.objects.get', 'gs://any')]
    const changes = await since(inputsOf([plan], { defaults: undefined }), [{ inline: planOf() }], WEB)
    const shown = [answers, answers.map(formatAnswer), access.warnings, formatList(access.list(WEB)), changes]
    t.notMatch(JSON.stringify(shown), 'hunter2', JSON.stringify(values))
  }
})

await t.test('the wrong file gets the command that makes the right one, and is not quoted', async (t) => {
  const plan = planOf(planned('google_sql_user.a', { password: 'hunter2' }), member())
  const pretty = JSON.stringify(JSON.parse(plan), undefined, 2)
  const cases: [string, RegExp][] = [
    ['PK\x03\x04hunter2', /binary plan; run `terraform show -json /],
    [
      '# hunter2\nresource "google_sql_user" "a" {\n  password = "hunter2"\n}\n',
      /source code; run `terraform plan -out/,
    ],
    [plan.slice(0, plan.indexOf('hunter2') + 7), /cut short.*show -json/],
    [`[command]terraform show\n${plan}\n::debug::done`, /mixed with other output/],
    [`\`\`\`json\n${plan}\n\`\`\``, /Markdown fence/],
    [pretty.replaceAll('  ', '\u00a0\u00a0'), /non-breaking space/],
    ['{"version": 4, "lineage": "hunter2", "resources": []}', /raw state file/],
    ['{"@level":"info","@message":"hunter2"}\n{"@level":"info"}', /log of `terraform plan -json`/],
    ['\nOpenTofu will perform the following actions:\n + password = "hunter2"', /printed for people/],
    ['{"format_version":"1.0"}', /empty state/],
    [plan.replace('{', '{"errored":true,'), /plan failed/],
    [plan.replace('1.2', '2.0'), /format 1\.x only/],
    [
      '{"format_version":"1.2","resource_changes":"hunter2"}',
      /"resource_changes" is not as Terraform writes it/,
    ],
  ]
  const { save } = scratch(t)
  for (const [text, cause] of cases) {
    const failure = await loadAccess({ policy: [save(text)], site: SITE }).catch((error) => error)
    t.match(failure, { kind: 'invalid', message: cause })
    t.notMatch(failure.message, 'hunter2')
  }
  for (const saved of [`\ufeff${plan}\r\n`, pretty.replaceAll('\n', '\r\n')])
    t.ok(
      (await loadAccess({ policy: [save(saved)], site: SITE })).canI({
        ...WEB,
        permission: PUBLISH[0],
        resource: PUBLISH[1],
      }).allowed,
    )
})

await t.test(
  "without --provider, the plan's one provider for a cluster is used, and not that of a CI system",
  async (t) => {
    const provider = (id: string, subject: string) =>
      planned(`google_iam_workload_identity_pool_provider.${id}`, {
        workload_identity_pool_id: 'on-prem',
        workload_identity_pool_provider_id: id,
        attribute_mapping: { 'google.subject': subject },
        oidc: [{ issuer_uri: 'https://issuer.test' }],
      })
    const [kube, github] = [provider('kube', 'assertion.sub'), provider('github', 'assertion.repository')]
    const granted = member({ member: `principal://${ORDINARY}/subject/system:serviceaccount:app:web` })
    t.equal(await outcome(planOf(kube, github, granted)), 'yes')
    t.equal(await outcome(planOf(github, member())), 'yes', "GKE's own pool is still there")
    await t.rejects(outcome(planOf(kube, provider('west', 'assertion.sub'), granted)), {
      message: /choose one with --provider/,
    })
  },
)

await t.test("a new resource's ID is in doubt if a suffix would make it another's", async (t) => {
  const answers = async (other: string, topic: unknown = new After('google_pubsub_topic.t0.id')) => {
    const names = ['jobs', other]
    const topics = names.map((name, at) => planned(`google_pubsub_topic.t${at}`, { name }))
    const { ask } = await accessTo(planOf(topics, member({ topic })))
    return [...names, 'else'].map((name) => ask(PUBLISH[0], `projects/demo/topics/${name}`).outcome).join(' ')
  }
  t.equal(await answers('jobs-dlq'), 'unknown unknown no')
  t.equal(await answers('jobs2'), 'unknown unknown no')
  t.equal(await answers('mail'), 'yes no no')
  t.equal(await answers('old-jobs'), 'yes no no', 'nothing fits before a path')
  t.equal(await answers('jobs-dlq', 'jobs'), 'yes no no', 'a known name settles it')
})

await t.test('the longer name may be in another source, or only in the question', async (t) => {
  const topic = new After('google_pubsub_topic.t.id')
  const jobs = planned('google_pubsub_topic.t', { name: 'jobs' })
  const DLQ = [PUBLISH[0], `${PUBLISH[1]}-dlq`] as const
  const exported = { resources: [resource(DLQ[1], bind(role, OTHER))] }
  const plan = planOf(jobs, member({ topic }))
  t.equal(await outcome(plan, exported), 'unknown')
  t.match((await accessTo(plan)).ask(...DLQ), { outcome: 'unknown', doubts: [{ why: /text is added/ }] })
  const owned = await accessTo(planOf(jobs, binding([POD], { topic })), exported)
  t.equal(owned.ask(...DLQ, 'app/db').outcome, 'unknown', 'a _binding may own the longer one')

  const inBucket = await accessTo(
    planOf(
      planned('google_storage_bucket.b', {
        name: 'logs',
        project: 'demo',
        uniform_bucket_level_access: true,
      }),
      planned('google_storage_bucket_iam_member.a', {
        bucket: new After('google_storage_bucket.b.id'),
        role: 'roles/storage.objectViewer',
        member: POD,
      }),
    ),
  )
  t.same(
    ['logs', 'old-logs', 'else'].map(
      (name) => inBucket.ask('storage.objects.get', `gs://${name}/a`).doubts.length,
    ),
    [0, 1, 0],
    "text may come before a bucket's ID",
  )

  const byRole = planOf(
    planned('google_project_iam_custom_role.r', { role_id: 'mine', permissions: ['pubsub.topics.get'] }),
    member({ role: new After('google_project_iam_custom_role.r.id') }),
  )
  t.equal(await outcome(byRole), 'no')
  t.equal(await outcome(byRole, { roles: { 'projects/demo/roles/mineV2': [PUBLISH[0]] } }), 'unknown')
})

await t.test("a repeated module's output is not taken for one of Google's agents", async (t) => {
  const inner = [
    planned('google_project_service_identity.a', { email: new After() }),
    planned('google_iam_workload_identity_pool.p', { name: new After() }),
  ]
  const plan = JSON.parse(planOf(member({ member: new After('module.m', 'each.key') })))
  for (const { change } of inner) plan.resource_changes.push({ ...change, module_address: 'module.m["a"]' })
  const output = (reference: string) => ({ expression: { references: [reference] } })
  const outputs = {
    agent: output('google_project_service_identity.a.email'),
    pool: output('google_iam_workload_identity_pool.p.name'),
  }
  plan.configuration.root_module.module_calls = { m: { module: { outputs } } }
  const access = await accessTo(plan)
  t.match(access.list(WEB).bindings, [{ where: 'google_pubsub_topic_iam_member.a', doubt: String }])
})
