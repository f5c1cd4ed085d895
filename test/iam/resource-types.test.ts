// Where Google judges each permission and what its conditions see there, as its manual and API references say.
import t from 'tap'
import { WITH_UNKNOWN_ATTRIBUTES } from '../../src/tools/iam/model/known-permissions.ts'
import { KNOWN_PERMISSIONS, judgedAt, permissionsIn } from '../../src/tools/iam/model/resource-types.ts'
import { bind, resource } from '../offline/fixtures.ts'
import { POD, accessTo, planOf, planned } from './fixtures.ts'

const PROJECT = 'projects/demo'
const BUCKET = 'projects/_/buckets/reports'
const MANAGED = `${BUCKET}/managedFolders/2029`
const INSTANCE = `${PROJECT}/instances/main`
const REGION = `${PROJECT}/locations/us-east1`
const VIEW = `${REGION}/buckets/audit/views/errors`
const DISK = `${PROJECT}/zones/us-east1-b/disks/data`
const PARENTS = { 'folders/7': undefined, [PROJECT]: 'folders/7', [BUCKET]: PROJECT, [MANAGED]: undefined }

/** The answer when the only binding is on `holder`, and its role has just this permission. */
async function outcome(permission: string, name: string, holder: string, expression?: string) {
  const role = 'roles/mine'
  const resources = Object.entries({ [holder]: undefined, ...PARENTS }).map(([one, parent]) => ({
    ...resource(one, ...(one === holder ? [bind(role, POD, expression)] : [])),
    parent,
  }))
  const access = await accessTo({ roles: { [role]: [permission] }, resources })
  return access.ask(permission, name).outcome
}

await t.test('a binding counts only on the resource that Google judges, or above it', async (t) => {
  for (const [permission, name, holder, expected] of [
    ['resourcemanager.projects.list', 'folders/7', 'folders/7', 'yes'],
    ['resourcemanager.projects.list', PROJECT, 'folders/7', 'yes'],
    ['resourcemanager.projects.list', PROJECT, PROJECT, 'no'],
    ['resourcemanager.projects.list', 'folders/7', PROJECT, 'no'],
    ['storage.objects.list', 'gs://reports/2029/', MANAGED, 'yes'],
    ['storage.objects.list', BUCKET, MANAGED, 'no'],
    ['storage.managedFolders.get', MANAGED, MANAGED, 'yes'],
    ['storage.managedFolders.get', BUCKET, BUCKET, 'yes'],
    ['storage.managedFolders.get', BUCKET, MANAGED, 'unknown'],
    ['logging.views.access', VIEW, VIEW, 'yes'],
    ['logging.logs.list', VIEW, VIEW, 'yes'],
    ['logging.logEntries.list', VIEW, VIEW, 'unknown'],
    ['logging.logEntries.list', VIEW, PROJECT, 'yes'],
    ['logging.logEntries.list', PROJECT, VIEW, 'no'],
    ['storage.folders.create', 'gs://reports/2029/a/', MANAGED, 'unknown'],
    ['storage.multipartUploads.create', 'gs://reports/2029/a', MANAGED, 'unknown'],
    ['storage.multipartUploads.create', 'gs://reports/2029/a', BUCKET, 'yes'],
    ['logging.logs.list', PROJECT, VIEW, 'no'],
    ['logging.logEntries.download', VIEW, VIEW, 'no'],
    ['logging.logEntries.download', VIEW, PROJECT, 'yes'],
    ['aiplatform.endpoints.predict', `${REGION}/endpoints/1`, `${REGION}/endpoints/1`, 'unknown'],
    ['aiplatform.endpoints.predict', `${REGION}/publishers/google/models/gemini`, PROJECT, 'yes'],
    ['aiplatform.models.get', `${REGION}/models/1`, `${REGION}/models/1`, 'yes'],
    ['spanner.databases.select', `${INSTANCE}/databases/d/sessions/s`, `${INSTANCE}/databases/d`, 'yes'],
    ['spanner.databases.list', `${INSTANCE}/databases/d`, `${INSTANCE}/databases/d`, 'no'],
    ['bigtable.tables.list', `${INSTANCE}/tables/t`, `${INSTANCE}/tables/t`, 'no'],
    ['cloudtasks.tasks.create', `${REGION}/queues/q`, `${REGION}/queues/q`, 'yes'],
    ['cloudtasks.queues.list', `${REGION}/queues/q`, `${REGION}/queues/q`, 'no'],
    ['cloudsql.instances.create', PROJECT, PROJECT, 'yes'],
    ['compute.disks.create', PROJECT, PROJECT, 'yes'],
  ] as const)
    t.equal(await outcome(permission, name, holder), expected, `${permission} on ${name}, bound on ${holder}`)

  t.equal(judgedAt('resourcemanager.projects.list', PROJECT, [PROJECT]), undefined, 'a parent must be known')
})

await t.test('a condition sees the name, type and service that Google lists', async (t) => {
  for (const [permission, name, host, kind, seen = name] of [
    ['storage.managedFolders.delete', MANAGED, 'storage', 'ManagedFolder', `${MANAGED}/`],
    ['storage.objects.list', BUCKET, 'storage', 'Bucket'],
    ['logging.views.access', VIEW, 'logging', 'LogView'],
    ['cloudsql.instances.create', INSTANCE, 'sqladmin', 'Instance'],
    ['spanner.instances.get', INSTANCE, 'spanner', 'Instance'],
    ['bigtable.instances.get', INSTANCE, 'bigtableadmin', 'Instance'],
    ['bigtable.tables.readRows', `${INSTANCE}/tables/t`, 'bigtableadmin', 'Table'],
    [
      'datastore.entities.get',
      `${PROJECT}/databases/d/documents/a`,
      'firestore',
      'Database',
      `${PROJECT}/databases/d`,
    ],
    ['compute.disks.create', DISK, 'compute', 'Disk'],
    ['compute.disks.get', `${PROJECT}/regions/us-east1/disks/data`, 'compute', 'Disk'],
    ['compute.snapshots.useReadOnly', `${PROJECT}/global/snapshots/s`, 'compute', 'Snapshot'],
  ] as const) {
    const service = `${host}.googleapis.com`
    const all = `resource.name == '${seen}' && resource.type == '${service}/${kind}' && resource.service == '${service}'`
    t.equal(await outcome(permission, name, PROJECT, all), 'yes', permission)
    t.equal(await outcome(permission, name, PROJECT, `resource.name != '${seen}'`), 'no', permission)
  }
  const isProject = "resource.type == 'cloudresourcemanager.googleapis.com/Project'"
  t.equal(await outcome('compute.disks.list', DISK, PROJECT, isProject), 'yes', 'a listing sees the parent')
})

await t.test('a condition on names leaves open whether everything in a project may be created', async (t) => {
  for (const [permission, prefix] of [
    ['compute.disks.create', DISK],
    ['cloudsql.instances.create', INSTANCE],
  ] as const)
    t.equal(await outcome(permission, PROJECT, PROJECT, `resource.name.startsWith('${prefix}')`), 'unknown')
})

await t.test('a condition is in doubt if it reads what Google does not document', async (t) => {
  for (const [permission, name] of [
    ['storage.buckets.create', BUCKET],
    ['storage.folders.create', 'gs://reports/tmp/'],
    ['storage.managedFolders.create', MANAGED],
    ['storage.multipartUploads.create', 'gs://reports/a'],
    ['storage.objects.list', 'gs://reports/2029/'],
    ['logging.sinks.update', `${PROJECT}/sinks/s`],
    ['aiplatform.endpoints.predict', `${REGION}/endpoints/1`],
    ['compute.snapshots.create', `${PROJECT}/global/snapshots/s`],
    ['container.clusters.get', `${REGION}/clusters/c`],
    ['dns.resourceRecordSets.update', `${PROJECT}/managedZones/z/rrsets/a.example.com./A`],
  ] as const) {
    t.equal(await outcome(permission, name, PROJECT, "resource.name != 'x'"), 'unknown', permission)
    t.equal(await outcome(permission, name, PROJECT, "request.time > date('2020-01-01')"), 'yes', permission)
  }
  const strays = permissionsIn(WITH_UNKNOWN_ATTRIBUTES).filter((one) => !KNOWN_PERMISSIONS.has(one))
  t.same(strays, [], 'and the list names only known permissions')
})

await t.test(
  'a permission outside the table is judged on the resource only if it names its type',
  async (t) => {
    const named = `resource.name == '${BUCKET}'`
    t.equal(await outcome('storage.buckets.relocate', BUCKET, PROJECT, named), 'yes')
    t.equal(await outcome('storage.hmacKeys.get', BUCKET, PROJECT, named), 'unknown')
    t.equal(await outcome('storage.hmacKeys.get', BUCKET, BUCKET), 'unknown')
    t.equal(await outcome('storage.hmacKeys.get', BUCKET, PROJECT), 'yes')
  },
)

await t.test('instances of several services that share a name do not share a policy', async (t) => {
  const { ask } = await accessTo(
    planOf(
      planned('google_bigtable_instance_iam_member.a', {
        instance: 'main',
        role: 'roles/viewer',
        member: POD,
      }),
      planned('google_spanner_instance_iam_policy.b', { instance: 'main', policy_data: '{}' }),
    ),
  )
  t.same(
    ['bigtable', 'spanner', 'cloudsql'].map((service) => ask(`${service}.instances.get`, INSTANCE).outcome),
    ['yes', 'no', 'no'],
  )
})
