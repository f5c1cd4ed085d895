// A Terraform or OpenTofu plan or state, as `show -json` prints it.
import { Declarations } from '../../model/model.ts'
import { readAcl, readBoundary } from '../google-objects.ts'
import { BINDING_TYPE, readBindings } from './bindings.ts'
import { readDenials, readService } from './denials.ts'
import { type Instance, type TerraformOutput, isMarked } from './instances.ts'
import { LINKING_TYPE, readLink } from './links.ts'
import { Names, isCustomRole } from './names.ts'
import { readPool } from './pools.ts'
import { readProjectNumber, readResource } from './resources.ts'

const MAX_NAMED = 10
const MEMBERSHIP_TYPE = /^(?:google_cloud_identity_group_membership|googleworkspace_group_members?)$/
const TAG_TYPE = /^google_tags_\w*tag_binding$/

function readRole(into: Declarations, instance: Instance, names: Names): void {
  const { planned, isDestroyed, values, from } = instance
  const name = names.customRoleName(instance)
  if (name === undefined || (planned === 'deleted' && !isDestroyed)) return
  const isOff = isDestroyed || values.deleted === true || values.stage === 'DISABLED'
  const isShown = !isMarked(instance.unknown, 'permissions')
  const listed = isShown && Array.isArray(values.permissions) ? values.permissions.map(String) : undefined
  if (isOff || listed || planned)
    into.roles.push({
      name,
      permissions: isOff ? [] : listed,
      sensitive: isMarked(instance.sensitive, 'permissions'),
      planned: planned !== undefined,
      from,
    })
}

function readOther(into: Declarations, instance: Instance, names: Names): void {
  const { type, planned, isData } = instance
  const remains = planned !== 'deleted' && !isData
  if (isCustomRole(instance)) readRole(into, instance, names)
  else if (type === 'google_iam_deny_policy') readDenials(into, instance, names)
  else if (type === 'google_iam_principal_access_boundary_policy')
    readBoundary(into, names.provenanceOf(instance))
  else if (/^google_storage_\w*(?:acl|access_control)$/.test(type) && remains) {
    const bucket = `projects/_/buckets/${names.text(instance, 'bucket') ?? '*'}`
    readAcl(into, bucket, names.provenanceOf(instance))
  } else if (MEMBERSHIP_TYPE.test(type) || TAG_TYPE.test(type)) {
    const kind = TAG_TYPE.test(type) ? 'tag' : 'membership'
    if (!isData)
      into.unread.push({ ...names.provenanceOf(instance), kind, on: names.text(instance, 'parent') })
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
  if (output.imported.length > 0)
    read.imported = readTerraform({ ...output, instances: output.imported, imported: [] }, label)
  return read
}
