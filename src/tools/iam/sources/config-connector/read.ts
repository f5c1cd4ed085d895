// Config Connector's IAM objects, among whatever other manifests a file holds.
import * as z from 'zod'
import { closed, listOf } from '../../model/schema.ts'
import type { SourcePosition } from '../../../../base/io/source-position.ts'
import { type ConditionText, type Declarations, UNRESOLVED } from '../../model/model.ts'
import { instanceServiceOf } from '../../model/resource-kinds.ts'
import { isContainer, isInBucket, isResourceName, isUnresolvedName } from '../../model/resource-names.ts'
import { type Truth, isDoubt } from '../../model/truth.ts'
import * as google from '../google-objects.ts'
import { permissions, roleName } from '../policy-schema.ts'
import { readPoolObject } from '../providers.ts'
import {
  Objects,
  PROJECT,
  type Reference,
  annotationOf,
  idOf,
  kindOf,
  memberSource,
  nameOf,
  namespaceOf,
  reference,
} from './objects.ts'

const text = z.string().optional()
const condition = closed({ title: text, description: text, expression: z.string() }).optional()
const policyMember = closed({ resourceRef: reference, role: roleName, condition, ...memberSource })
const partialPolicy = closed({
  resourceRef: reference,
  bindings: listOf(closed({ role: roleName, condition, members: listOf(closed(memberSource)) })),
})
const wholePolicy = closed({
  resourceRef: reference,
  bindings: listOf(closed({ role: roleName, condition, members: listOf(z.string()) })),
  auditConfigs: z.unknown().optional(),
})

export const isKubernetesObject = (document: SourcePosition): boolean =>
  typeof document.at('apiVersion').value === 'string'

const unpacked = (object: SourcePosition): SourcePosition[] =>
  String(object.at('kind').value).endsWith('List')
    ? object.field('items').items().flatMap(unpacked)
    : [object]

const provenanceOf = (from: SourcePosition): google.Provenance => ({
  handWritten: false,
  planned: 'written',
  original: [namespaceOf(from), from.at('spec').value],
  from,
})

interface Bound {
  readonly role: string
  readonly members: readonly string[]
  readonly condition?: ConditionText | undefined
}

function policyOf(
  object: SourcePosition,
  objects: Objects,
): { resourceRef: Reference; bindings: readonly Bound[] } | undefined {
  const spec = object.field('spec')
  switch (kindOf(object)) {
    case 'IAMPolicy':
      return spec.parse(wholePolicy)
    case 'IAMPolicyMember': {
      const parsed = spec.parse(policyMember)
      return {
        resourceRef: parsed.resourceRef,
        bindings: [{ ...parsed, members: objects.membersOf(object, parsed) }],
      }
    }
    case 'IAMPartialPolicy': {
      const { resourceRef, bindings } = spec.parse(partialPolicy)
      return {
        resourceRef,
        bindings: bindings.map((one) => ({
          ...one,
          members: one.members.flatMap((member) => objects.membersOf(object, member)),
        })),
      }
    }
    default:
      if (spec.at('resourceRef').value && (spec.at('role').value ?? spec.at('bindings').value))
        object.at('kind').fail('must be IAMPolicyMember, IAMPartialPolicy or IAMPolicy')
      return undefined
  }
}

/** Config Connector leaves a field that is not set as Google has it. `bucketPolicyOnly` is this one's old name. */
function uniformAccessOf(spec: SourcePosition): Truth {
  const value = spec.at('uniformBucketLevelAccess').value ?? spec.at('bucketPolicyOnly').value
  return typeof value === 'boolean'
    ? value
    : 'a federated principal needs uniformBucketLevelAccess: true, which this bucket does not set'
}

/** Null if it is a folder whose number no file gives. */
function parentOf(object: SourcePosition, objects: Objects, name: string): string | null | undefined {
  if (isInBucket(name)) {
    const project = `projects/${objects.projectOf(object)}`
    return isResourceName(project) ? project : undefined
  }
  const container = isContainer(name) ? objects.containerOf(object) : undefined
  return container === undefined || isResourceName(container) ? container : null
}

function readResource(from: SourcePosition, objects: Objects, name: string): void {
  const { read } = objects
  const spec = from.at('spec')
  const project = objects.projectOf(from).replace('*', '') || undefined
  // Nothing tells whether Config Connector has made it already.
  const created = { resource: name, project, isNew: false, from }
  const uniformAccess = isInBucket(name) ? uniformAccessOf(spec) : undefined
  if (uniformAccess !== undefined) google.addBucketDefaults(read, created, uniformAccess)
  if (kindOf(from) === 'BigQueryDataset') {
    const entries = google.accessEntries(spec.at('access').value, name)
    if (entries.length === 0) google.addDatasetDefaults(read, created)
    else read.removals.push({ how: 'owns', resource: name, from })
    for (const entry of entries) read.bindings.push({ ...entry, ...provenanceOf(from), resource: name })
  }
  const parent = parentOf(from, objects, name)
  if (parent === null)
    read.unread.push({ kind: 'parent', original: [nameOf(from), spec.at('folderRef').value] })
  if (!isResourceName(name)) return
  if (parent) read.resources.push({ name: parent, from })
  const [prevention, disabled] = [spec.at('publicAccessPrevention').text(), spec.at('disabled').value]
  const isNeverPublic = prevention === undefined ? undefined : prevention === 'enforced'
  const unusable = typeof disabled === 'boolean' ? disabled && 'is disabled' : undefined
  read.resources.push({ name, parent, unusable, isNeverPublic, planned: true, from })
  if (uniformAccess !== undefined)
    read.resources.push({ name, uniformAccess, planned: !isDoubt(uniformAccess), from })
}

function readPolicy(from: SourcePosition, objects: Objects): void {
  const { read } = objects
  const policy = policyOf(from, objects)
  if (policy === undefined) return
  const resource = objects.resourceAt(from, policy.resourceRef)
  const service = instanceServiceOf(policy.resourceRef.kind ?? '')
  const isPlaced = !isUnresolvedName(resource)
  if (isPlaced) read.resources.push({ name: resource, from })
  if (kindOf(from) === 'IAMPolicy') read.removals.push({ how: 'owns', resource, service, from })
  if (!isPlaced || policy.bindings.some(({ members }) => members.includes(UNRESOLVED.googleAccount)))
    read.warnings.push(
      `${from.where}: ${nameOf(from)} refers to an object that is in no --policy file, or that podmint cannot name, or lacks ${PROJECT}`,
    )
  for (const { role, members, condition } of policy.bindings) {
    // Where only the resource is unresolved, the policy's other members do not matter.
    const original = !members.includes(UNRESOLVED.googleAccount) && {
      original: [namespaceOf(from), policy.resourceRef],
    }
    read.bindings.push({ resource, service, role, members, condition, ...provenanceOf(from), ...original })
  }
}

function readPool(from: SourcePosition, objects: Objects): void {
  const spec = from.at('spec')
  const poolRef = spec.field('workloadIdentityPoolRef').parse(reference.optional())
  const target = poolRef ? objects.find(from, { ...poolRef, kind: 'IAMWorkloadIdentityPool' }) : from
  const project = objects.projectOf(from)
  readPoolObject(objects.read, {
    project: project === '*' ? undefined : project,
    pool: poolRef?.external?.replace(/.*\//, '') ?? (target && idOf(target)),
    provider: poolRef ? { id: idOf(from), values: spec.value } : undefined,
    disabled: spec.at('disabled').value === true,
    planned: true,
    from,
  })
}

function readObject(from: SourcePosition, objects: Objects): void {
  const { read } = objects
  const [kind, spec, name] = [kindOf(from), from.at('spec'), objects.resourceOf(from)]
  if (name !== undefined) readResource(from, objects, name)
  else if (kind === 'IAMCustomRole') {
    const organization = annotationOf(from, 'cnrm.cloud.google.com/organization-id')
    const owner = organization ? `organizations/${organization}` : `projects/${objects.projectOf(from)}`
    const held = spec.at('stage').value === 'DISABLED' ? [] : spec.field('permissions').parse(permissions)
    if (!isUnresolvedName(owner))
      read.roles.push({ name: `${owner}/roles/${idOf(from)}`, permissions: held, planned: true, from })
  } else if (kind === 'IAMDenyPolicy') {
    const point = objects.containerOf(from)
    const rules = spec.at('rules').value ?? google.NOT_SHOWN
    google.readDenyPolicy(read, `${point}/denypolicies/${idOf(from)}`, rules, provenanceOf(from))
  } else if (/^Storage\w+AccessControl$/.test(kind)) {
    const bucket = objects.resourceAt(from, {
      ...spec.field('bucketRef').parse(reference),
      kind: 'StorageBucket',
    })
    google.readAcl(read, bucket, provenanceOf(from))
  } else if (/^(?:CloudIdentityMembership|Tags\w*TagBinding)$/.test(kind))
    read.unread.push({ kind: kind.startsWith('Tags') ? 'tag' : 'membership', original: spec.value })
  else if (/^IAMWorkloadIdentityPool(?:Provider)?$/.test(kind)) readPool(from, objects)
  else readPolicy(from, objects)
}

export function readConfigConnector(documents: readonly SourcePosition[]): Declarations {
  const all = documents.flatMap(unpacked)
  const ours = all.filter((object) =>
    String(object.at('apiVersion').value).includes('.cnrm.cloud.google.com/'),
  )
  if (ours.length === 0)
    throw (documents[0] as SourcePosition).fault(
      "these manifests hold none of Config Connector's objects; give a workload's manifests with -f",
    )
  const objects = new Objects([...ours, ...all.filter((object) => object.at('kind').value === 'Namespace')])
  for (const object of ours) readObject(object, objects)
  return objects.read
}
