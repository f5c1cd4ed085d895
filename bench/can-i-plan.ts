// What `can-i` takes on a Terraform plan: many expectations beside one question, and ten times the input.
import { spawnSync } from 'node:child_process'
import { stringify } from 'yaml'
import { After, planOf, planned } from '../test/iam/fixtures.ts'
import { scratch } from '../test/offline/fixtures.ts'
import { PODMINT } from '../test/support/podmint.ts'
import { CLEAN_ENV, format, median, printTable, spread, withTeardown } from './measure.ts'

const ROUNDS = 3
const times = <T>(count: number, make: (at: number) => T) =>
  Array.from({ length: count }, (_, at) => make(at))
const emailOf = (at: number) => `app-${at}@demo.iam.gserviceaccount.com`
// With the number at the end, `jobs-10` would put a reference to `jobs-1` in doubt.
const topicOf = (at: number) => `app-${at}-jobs`

/** Five resources for each workload. The targets of two of its three bindings are known only after apply. */
const resourcesOf = (at: number) => [
  planned(`google_service_account.a${at}`, {
    account_id: `app-${at}`,
    project: 'demo',
    email: emailOf(at),
    name: new After(),
  }),
  planned(`google_pubsub_topic.t${at}`, { name: topicOf(at), project: 'demo' }),
  planned(`google_service_account_iam_member.l${at}`, {
    service_account_id: new After(`google_service_account.a${at}.name`, `google_service_account.a${at}`),
    role: 'roles/iam.workloadIdentityUser',
    member: `serviceAccount:demo.svc.id.goog[app/w${at}]`,
  }),
  planned(`google_pubsub_topic_iam_member.p${at}`, {
    topic: new After(`google_pubsub_topic.t${at}.id`, `google_pubsub_topic.t${at}`),
    role: 'roles/pubsub.publisher',
    member: `serviceAccount:${emailOf(at)}`,
  }),
  planned(`google_project_iam_member.m${at}`, {
    // Google takes at most 1,500 members in one policy.
    project: at < 1000 ? 'demo' : `metrics-${Math.floor(at / 1000)}`,
    role: 'roles/monitoring.metricWriter',
    member: `serviceAccount:${emailOf(at)}`,
  }),
]

await withTeardown(async (t) => {
  const { save } = scratch(t)
  const commandsFor = (resources: number) => {
    const workloads = resources / 5
    const plan = save(planOf(times(workloads, resourcesOf).flat()), `plan-${resources}.json`)
    const manifests = times(workloads, (at) =>
      stringify({
        kind: 'ServiceAccount',
        metadata: {
          namespace: 'app',
          name: `w${at}`,
          annotations: { 'iam.gke.io/gcp-service-account': emailOf(at) },
        },
      }),
    )
    // Every second one is a denial, which costs more than a yes: it looks for near misses.
    const expectations = times(workloads, (at) => ({
      as: `app/w${at}`,
      [at % 2 ? 'cannot' : 'can']: 'pubsub.topics.publish',
      on: `projects/demo/topics/${topicOf(at - (at % 2))}`,
    }))
    const common = ['--policy', plan, '-f', save(manifests.join('---\n'), `k8s-${resources}.yaml`)]
    return {
      one: ['pubsub.topics.publish', `projects/demo/topics/${topicOf(0)}`, '--as=app/w0', ...common],
      since: ['--since', plan, ...common],
      all: ['--expect', save(stringify(expectations), `access-${resources}.yaml`), ...common],
    }
  }
  const [small, large] = [commandsFor(500), commandsFor(5000)]
  const runs = Object.entries({
    '5,000 resources, one question': large.one,
    '5,000 resources, 1,000 expectations': large.all,
    '500 resources, 100 expectations': small.all,
    '50,000 resources, 10,000 expectations': commandsFor(50_000).all,
    '5,000 resources, --since for 1,000 workloads': large.since,
  }).map(([name, args]) => ({ name, args, ms: [] as number[] }))

  for (let round = 0; round < ROUNDS; round++) {
    for (const { name, args, ms } of runs) {
      const start = performance.now()
      const { status, stderr } = spawnSync(process.execPath, [PODMINT, 'can-i', ...args], { env: CLEAN_ENV })
      if (status !== 0) throw new Error(`${name}: exit ${status} ${stderr.toString()}`)
      ms.push(performance.now() - start)
    }
  }
  const [one, all, tenth, tenfold] = runs.map(({ ms }) => median(ms)) as [number, number, number, number]
  printTable(
    ['Input', 'Whole command, ms'],
    runs.map(({ name, ms }) => [name, spread(ms)]),
  )
  printTable(
    ['Ratio', 'Measured', 'Goal'],
    [
      ['1,000 expectations to one question', format(all / one, 2), 'at most 2'],
      ['5,000 resources to 500', format(all / tenth, 2), 'at most 12'],
      ['50,000 resources to 5,000', format(tenfold / all, 2), 'at most 12'],
    ],
  )
})
