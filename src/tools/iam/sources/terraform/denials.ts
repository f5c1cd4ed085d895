// What a plan holds that refuses a call whatever is granted: deny policies, and APIs that it disables.
import type { Declarations } from '../../model/model.ts'
import { readDenyPolicy } from '../google-objects.ts'
import type { Instance } from './instances.ts'
import type { Names } from './names.ts'

export function readDenials(into: Declarations, instance: Instance, names: Names): void {
  const name = `${names.text(instance, 'parent')}/denypolicies/${names.text(instance, 'name') ?? instance.from.where}`
  readDenyPolicy(into, name, names.shown(instance, 'rules'), names.provenanceOf(instance))
}

/** The APIs whose name is not the start of the permissions that need them. Every workload's token comes from STS. */
const PERMISSIONS_OF_API = new Map(
  Object.entries({
    sts: '*',
    iamcredentials: 'iam.googleapis.com/serviceAccounts.*',
    sqladmin: 'cloudsql.googleapis.com/*.*',
    firestore: 'datastore.googleapis.com/*.*',
    bigtableadmin: 'bigtable.googleapis.com/*.*',
    bigquerystorage: 'bigquery.googleapis.com/readsessions.*',
  }),
)

/** Google asks for an API in the caller's project or in the resource's, depending on the call, so this is only a doubt. */
export function readService(into: Declarations, instance: Instance, names: Names): void {
  if (!instance.isDestroyed || instance.values.disable_on_destroy !== true) return
  const [api = ''] = names.text(instance, 'service')?.split('.') ?? []
  const rule = {
    ...names.provenanceOf(instance),
    planned: undefined,
    resource: undefined,
    members: ['allUsers'],
    exceptMembers: [],
    permissions: [PERMISSIONS_OF_API.get(api) ?? `${api}.googleapis.com/*.*`],
    exceptPermissions: [],
    doubt: 'the plan disables an API that this may need',
  }
  into.denials.set(`projects/* ${instance.from.where}`, [rule])
}
