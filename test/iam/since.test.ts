// `can-i --since` where podmint cannot resolve something on both sides: it is unchanged only if the sources show that.
import t from 'tap'
import { since } from '../../src/tools/iam/answers/run-can-i.ts'
import { APP, account, bind, resource } from '../offline/fixtures.ts'
import { APP_WEB, After, POD, PUBLISH, accessTo, inputsOf, member, planOf, planned } from './fixtures.ts'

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
