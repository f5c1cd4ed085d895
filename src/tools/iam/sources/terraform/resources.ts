// What a plan says of a resource itself: where it lies, whether it goes, and the access that it comes with.
import { isDeepStrictEqual } from 'node:util'
import { type Declarations, UNRESOLVED } from '../../model/model.ts'
import { instanceServiceOf } from '../../model/resource-kinds.ts'
import { accountEmailOf, isResourceName, isUnresolvedName } from '../../model/resource-names.ts'
import type { Truth } from '../../model/truth.ts'
import { NOT_SHOWN, accessEntries, addBucketDefaults, addDatasetDefaults } from '../google-objects.ts'
import { type Instance, isMarked } from './instances.ts'
import { type Names, isPool, kindOfType } from './names.ts'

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
export function readProjectNumber(into: Declarations, instance: Instance, names: Names): void {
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
  const provenance = names.provenanceOf(instance)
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
  // Only a list, which may be a dynamic one, makes a plan set or change the access.
  const isRewritten =
    planned === 'written' && !isDeepStrictEqual(instance.before?.access, instance.values.access)
  if ((hasList || isRewritten) && planned !== 'deleted') into.removals.push({ how: 'owns', resource, from })
}

export function readResource(into: Declarations, instance: Instance, names: Names): void {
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
  const mayMove = planned === 'written' && (type === 'google_project' || type === 'google_folder')
  const parent = given !== undefined && isResourceName(given) ? given : mayMove ? null : undefined
  const isOff = isDestroyed || instance.values.disabled === true
  const unusable = isOff && `is ${isDestroyed ? 'deleted' : 'disabled'} by ${from.where}`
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
