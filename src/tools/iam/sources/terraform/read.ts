// A Terraform or OpenTofu plan or state, as `show -json` prints it.
import { Declarations, HIDDEN, UNRESOLVED } from '../../model/model.ts'
import { instanceServiceOf } from '../../model/resource-kinds.ts'
import { accountEmailOf, isResourceName, isUnresolvedName } from '../../model/resource-names.ts'
import type { Truth } from '../../model/truth.ts'
import {
  NOT_SHOWN,
  type Provenance,
  accessEntries,
  addBucketDefaults,
  addDatasetDefaults,
  readAcl,
  readBoundary,
  readDenyPolicy,
} from '../google-objects.ts'
import { BINDING_TYPE, readBindings } from './bindings.ts'
import { type Instance, type TerraformOutput, isMarked, originalOf } from './instances.ts'
import { LINKING_TYPE, readLink } from './links.ts'
import { Names, isCustomRole, isPool, kindOfType } from './names.ts'
import { readPool } from './pools.ts'

const MAX_NAMED = 10

/** Call it after reading the instance's values, which may turn out to be sensitive. */
const provenanceOf = (instance: Instance, names: Names): Provenance => ({
  planned: instance.planned,
  from: instance.from,
  original: originalOf(instance),
  handWritten: false,
  sensitive: names.sawSensitive,
})

function parentOf(instance: Instance, names: Names): string | undefined {
  if (instance.type === 'google_folder') return names.text(instance, 'parent')
  if (instance.type === 'google_storage_bucket') return `projects/${names.projectOf(instance) ?? '*'}`
  if (instance.type !== 'google_project') return undefined
  const [folder, organization] = [names.text(instance, 'folder_id'), names.text(instance, 'org_id')]
  return folder
    ? `folders/${folder.replace('folders/', '')}`
    : organization && `organizations/${organization}`
}

/** Resources that exist already show their project's number beside its ID. */
function readProjectNumber(into: Declarations, instance: Instance, names: Names): void {
  const { type, values, from } = instance
  const isProject = type === 'google_project'
  const inName = typeof values.name === 'string' ? /^projects\/(\d+)\//.exec(values.name)?.[1] : undefined
  const number = isProject
    ? names.text(instance, 'number')
    : (isPool(instance) || type === 'google_secret_manager_secret') && inName
  const id = number ? names.text(instance, isProject ? 'project_id' : 'project') : undefined
  if (number && /^\d+$/.test(number) && /^[a-z][a-z0-9.:-]*$/.test(id ?? ''))
    into.resources.push({ name: `projects/${id}`, number, sensitive: names.sawSensitive, from })
}

function uniformAccessOf(bucket: Instance, names: Names): Truth {
  const value = names.shown(bucket, 'uniform_bucket_level_access')
  return typeof value === 'boolean'
    ? value
    : 'a federated principal needs uniform_bucket_level_access = true, which this bucket does not set'
}

/** The access that a bucket or a dataset has with no `_iam_` resource. */
function readOwnAccess(into: Declarations, instance: Instance, names: Names, resource: string): void {
  const { type, planned, startsOrEnds, config, from } = instance
  const isNew = planned === 'written' && startsOrEnds
  const access = names.shown(instance, 'access')
  const created = { resource, project: names.projectOf(instance), isNew, sensitive: names.sawSensitive, from }
  if (type === 'google_storage_bucket') {
    if (planned !== 'deleted') addBucketDefaults(into, created, uniformAccessOf(instance, names))
    return
  }
  const provenance = provenanceOf(instance, names)
  const hasList = config?.expressions.access !== undefined
  if (access === NOT_SHOWN && !hasList) {
    // A plan leaves `dynamic` blocks out, so one whose `for_each` waits for the apply looks like no list at all.
    if (!names.mayAwaitMembers) return addDatasetDefaults(into, created)
    const doubt =
      'a dynamic access block would not show in this plan; give the dataset an access block, or apply it first'
    return void into.bindings.push({
      ...provenance,
      resource,
      role: UNRESOLVED.role,
      members: [NOT_SHOWN],
      doubt,
    })
  }
  // A dataset that exists also lists what other resources have granted, as an export does.
  const asExported = !isNew && planned !== 'deleted' && { planned: undefined }
  for (const entry of accessEntries(access, resource))
    into.bindings.push({ ...provenance, ...asExported, ...entry, resource })
  if ((hasList || isNew) && planned !== 'deleted') into.removals.push({ how: 'owns', resource, from })
}

function readResource(into: Declarations, instance: Instance, names: Names): void {
  const { type, planned, isData, isDestroyed, from } = instance
  const kind = kindOfType(type)
  const name = kind && names.nameOf(instance, kind)
  if (name === undefined || !(isUnresolvedName(name) || isResourceName(name))) return
  const isBucket = type === 'google_storage_bucket'
  if ((isBucket && !isData) || type === 'google_bigquery_dataset') readOwnAccess(into, instance, names, name)
  if (isUnresolvedName(name)) return
  if (planned === 'deleted' && instance.startsOrEnds) {
    // Its policy goes with it. So does all that was granted to an account, even if a new one gets its address.
    const email = accountEmailOf(name)
    into.removals.push({ how: 'recreates', resource: name, service: instanceServiceOf(type), from })
    if (email !== undefined) into.removals.push({ how: 'recreates', member: `serviceAccount:${email}`, from })
  }
  if (planned === 'deleted' && !isDestroyed) return
  // A bucket that is only looked up may be in any project.
  const given = isData && isBucket ? undefined : parentOf(instance, names)
  const mayMove =
    planned === 'written' && ['google_project', 'google_folder', 'google_storage_bucket'].includes(type)
  const parent = given !== undefined && isResourceName(given) ? given : mayMove ? null : undefined
  const isOff = isDestroyed || instance.values.disabled === true
  const unusable = isOff ? `is ${isDestroyed ? 'deleted' : 'disabled'} by ${from.where}` : undefined
  // A data source that waits for the apply shows nothing of the bucket.
  const showsBucket = isBucket && !(isData && isMarked(instance.unknown, 'uniform_bucket_level_access'))
  const uniformAccess = showsBucket ? uniformAccessOf(instance, names) : undefined
  const isNeverPublic = showsBucket ? instance.values.public_access_prevention === 'enforced' : undefined
  const [uniqueId, sensitive] = [names.text(instance, 'unique_id'), names.sawSensitive]
  if (parent) into.resources.push({ name: parent, sensitive, from })
  into.resources.push({
    name,
    parent,
    uniqueId,
    unusable,
    uniformAccess,
    isNeverPublic,
    planned: planned !== undefined,
    sensitive,
    from,
  })
}

function readRole(into: Declarations, instance: Instance, names: Names): void {
  const { planned, isDestroyed, values, from } = instance
  const name = names.customRoleName(instance)
  if (name === undefined || (planned === 'deleted' && !isDestroyed)) return
  const isOff = isDestroyed || values.deleted === true || values.stage === 'DISABLED'
  const isShown = !isMarked(instance.sensitive, 'permissions') && !isMarked(instance.unknown, 'permissions')
  const listed = isShown && Array.isArray(values.permissions) ? values.permissions.map(String) : undefined
  if (isOff || listed || planned)
    into.roles.push({ name, permissions: isOff ? [] : listed, planned: planned !== undefined, from })
}

function readDenials(into: Declarations, instance: Instance, names: Names): void {
  const name = `${names.text(instance, 'parent')}/denypolicies/${names.text(instance, 'name') ?? instance.from.where}`
  readDenyPolicy(into, name, names.shown(instance, 'rules'), provenanceOf(instance, names))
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
function readService(into: Declarations, instance: Instance, names: Names): void {
  if (!instance.isDestroyed || instance.values.disable_on_destroy !== true) return
  const [api = ''] = names.text(instance, 'service')?.split('.') ?? []
  const rule = {
    ...provenanceOf(instance, names),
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

function readOther(into: Declarations, instance: Instance, names: Names): void {
  const { type, planned, isData } = instance
  const remains = planned !== 'deleted' && !isData
  if (isCustomRole(instance)) readRole(into, instance, names)
  else if (type === 'google_iam_deny_policy') readDenials(into, instance, names)
  else if (type === 'google_iam_principal_access_boundary_policy')
    readBoundary(into, provenanceOf(instance, names))
  else if (/^google_storage_\w*(?:acl|access_control)$/.test(type) && remains) {
    const bucket = `projects/_/buckets/${names.text(instance, 'bucket') ?? '*'}`
    readAcl(into, bucket, provenanceOf(instance, names))
  } else if (
    /^google_(?:cloud_identity_group_membership|tags_\w*tag_binding)$|^googleworkspace_group_members?$/.test(
      type,
    )
  ) {
    const kind = type.includes('_tag_') ? 'tag' : 'membership'
    const isChanging = planned === 'written' || planned === 'deleted'
    if (!isData) into.unread.push({ kind, isChanging, original: isChanging ? HIDDEN : instance.values })
  } else if (type === 'google_project_service') readService(into, instance, names)
  else if (LINKING_TYPE.test(type) && planned !== 'deleted') readLink(into, instance, names)
  else {
    if (/^google_iam_workload_identity_pool(?:_provider)?$/.test(type)) readPool(into, instance, names)
    readResource(into, instance, names)
    readProjectNumber(into, instance, names)
  }
}

export function readTerraform(output: TerraformOutput, label: string): Declarations {
  const read = new Declarations('terraform')
  const names = new Names(output)
  const unresolved: string[] = []
  let bindings = 0
  for (const instance of output.instances) {
    const { type, isData, planned, from } = instance
    names.startAnew()
    if (!BINDING_TYPE.test(type)) readOther(read, instance, names)
    else if (!isData) {
      const isResolved = readBindings(read, instance, names)
      if (planned === 'deleted') continue
      bindings++
      if (!isResolved) unresolved.push(from.where)
    }
  }
  const more = unresolved.length > MAX_NAMED ? ` and ${unresolved.length - MAX_NAMED} more` : ''
  if (unresolved.length > 0)
    read.warnings.push(
      `${label}: ${unresolved.length} of ${bindings} IAM resources could not be resolved: ${unresolved.slice(0, MAX_NAMED).join(', ')}${more}`,
    )
  return read
}
