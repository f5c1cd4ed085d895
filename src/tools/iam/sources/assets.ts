// Cloud Asset Inventory: `gcloud asset export`, `gcloud asset list` and `gcloud asset search-all-iam-policies`.
import * as z from 'zod'
import type { SourcePosition } from '../../../base/io/source-position.ts'
import { isGoogleAccount } from '../../../base/kube/annotations.ts'
import { Declarations, HIDDEN } from '../model/model.ts'
import { instanceServiceOf } from '../model/resource-kinds.ts'
import {
  accountEmailOf,
  isFolderOrOrganization,
  isInBucket,
  isProjectName,
  isResourceName,
} from '../model/resource-names.ts'
import * as google from './google-objects.ts'
import { readPoolObject } from './providers.ts'

const text = z.string().optional()
const texts = z.array(z.string()).default([])
const container = z
  .string()
  .regex(/^(?:projects|folders|organizations)\/\d+$/, 'expected a project, folder or organization by number')

// Google adds fields, so these maps are open. A binding is closed: there a lost key would widen access.
const policy = z
  .object({
    bindings: z
      .array(
        z.strictObject({
          role: z.string(),
          members: texts,
          condition: z.object({ title: text, expression: z.string() }).optional(),
        }),
      )
      .default([]),
  })
  .optional()

/** An export spells its keys as `asset_type`, and the other commands as `assetType`. */
const asset = z.object({
  name: z.string(),
  ancestors: z.array(container).default([]),
  iam_policy: policy,
  iamPolicy: policy,
  resource: z.object({ data: z.record(z.string(), z.unknown()).optional() }).optional(),
})

const searchResult = z.object({
  resource: z.string(),
  project: container.optional(),
  folders: z.array(container).default([]),
  organization: container.optional(),
  policy,
})

const describedRole = z.object({ includedPermissions: texts, stage: text, deleted: z.boolean().optional() })

const POOL_NAME =
  /^projects\/([^/]+)\/locations\/global\/workloadIdentityPools\/([^/]+)(?:\/providers\/([^/]+))?$/

export function isAsset(value: unknown): boolean {
  const { name, resource } = (value ?? {}) as Record<string, unknown>
  return [name, resource].some(
    (full) => typeof full === 'string' && /^\/\/[\w.-]+\.googleapis\.com\//.test(full),
  )
}

function normalised(position: SourcePosition): {
  full: string
  above: string[]
  policy: z.infer<typeof policy>
  data?: SourcePosition
} {
  if (typeof position.at('resource').value === 'string') {
    const { resource, project, folders, organization, policy } = position.parse(searchResult)
    return { full: resource, above: [project ?? [], folders, organization ?? []].flat(), policy }
  }
  const { name, ancestors, iam_policy, iamPolicy } = position.parse(asset)
  return {
    full: name,
    above: ancestors,
    policy: iam_policy ?? iamPolicy,
    data: position.at('resource', 'data'),
  }
}

export function readAssets(positions: readonly SourcePosition[]): Declarations {
  const read = new Declarations('assets')
  const seenContainers = new Set<string>()
  for (const from of positions) {
    const { full, above, policy, data } = normalised(from)
    const field = (key: string): string | undefined => data?.at(key).text()
    let name = full
      .replace(/^\/\/storage\.googleapis\.com\/(?!projects\/)/, 'projects/_/buckets/')
      .replace(/^\/\/[^/]+\//, '')
    const provenance = { handWritten: false, from }
    const whole = { ...provenance, original: data?.at('rules').value ?? data?.at('details').value ?? HIDDEN }
    if (google.isDenyPolicyName(name))
      google.readDenyPolicy(read, name, data?.at('rules').value ?? google.NOT_SHOWN, whole)
    if (name.includes('/principalAccessBoundaryPolicies/')) google.readBoundary(read, whole)
    if (/(?:^|\/)tagBindings\//.test(name))
      read.unread.push({ kind: 'tag', on: field('parent'), original: name })
    const [, poolProject, pool, providerId] = POOL_NAME.exec(name) ?? []
    if (pool !== undefined && data?.value !== undefined) {
      const disabled = data.at('disabled').value === true || field('state') === 'DELETED'
      const provider = providerId === undefined ? undefined : { id: providerId, values: data.value }
      readPoolObject(read, { project: poolProject, pool, provider, disabled, from })
    }
    // No question can be put about a resource whose name podmint does not take.
    if (!isResourceName(name)) continue

    const project = above.find(isProjectName)
    const ancestors = above.filter((one) => isFolderOrOrganization(one) && one !== name)
    if (project !== undefined) {
      // A name may hold the project's ID, and the ancestors always hold its number.
      const id =
        isProjectName(name) && field('projectId')
          ? field('projectId')
          : /^projects\/([a-z][^/]*)/.exec(name)?.[1]
      const key = `${project} ${id}`
      const number = project.slice('projects/'.length)
      if (!seenContainers.has(key))
        read.resources.push({ name: id ? `projects/${id}` : project, number: id && number, ancestors, from })
      seenContainers.add(key)
    }

    if (/^(?:projects|organizations)\/[^/]+\/roles\/[^/]+$/.test(name)) {
      if (data?.value === undefined) continue
      const { includedPermissions, stage, deleted } = data.parse(describedRole)
      read.roles.push({ name, permissions: deleted || stage === 'DISABLED' ? [] : includedPermissions, from })
      continue
    }
    const account = accountEmailOf(name)
    if (account !== undefined && field('email')) name = name.replace(account, () => field('email') ?? '')
    const zoneId = field('name') && /(?<=\/managedZones\/)\d+$/.exec(name)?.[0]
    if (zoneId) name = name.slice(0, -zoneId.length) + field('name')
    const isBucket = isInBucket(name) && name.split('/').length === 4
    const uniformAccess = google.field(data?.value, 'iamConfiguration', 'uniformBucketLevelAccess', 'enabled')
    // An export names a service account by its unique ID. Its email may come from another source.
    const lacksEmail = account !== undefined && !isGoogleAccount(accountEmailOf(name) ?? '')
    if (!lacksEmail) {
      read.resources.push({
        name,
        parent: isBucket ? project : undefined,
        uniformAccess: isBucket && data?.value !== undefined ? uniformAccess === true : undefined,
        isNeverPublic:
          google.field(data?.value, 'iamConfiguration', 'publicAccessPrevention') === 'enforced' || undefined,
        showsPolicy: policy !== undefined,
        ancestors: project === undefined ? ancestors : undefined,
        uniqueId: account ? field('uniqueId') : zoneId,
        unusable: account && data?.at('disabled').value === true ? 'is disabled' : undefined,
        from,
      })
    }
    const access = /\/datasets\/[^/]+$/.test(name) ? google.accessEntries(data?.at('access').value, name) : []
    const service = instanceServiceOf(full.split('/')[2] ?? '')
    for (const binding of policy?.bindings ?? access)
      read.bindings.push({ ...provenance, ...binding, resource: name, service })
    if (isBucket && uniformAccess !== true && google.listIn(data?.at('defaultObjectAcl').value).length > 0)
      google.readAcl(read, name, {
        ...provenance,
        original: ['acl', 'defaultObjectAcl'].map((key) => data?.at(key).value),
      })
  }
  return read
}
