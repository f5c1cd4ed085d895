// podmint's own format, and what gcloud prints for one role or one policy.
import * as z from 'zod'
import type { SourcePosition } from '../../../base/io/source-position.ts'
import { Declarations, type DeclaredRole } from '../model/model.ts'
import { parseResourceName } from '../model/resource-names.ts'
import { isDenyPolicyName, readDenyPolicy } from './google-objects.ts'
import {
  type AllowPolicy,
  allowPolicy,
  denyPolicy,
  describedRole,
  permissions,
  policyDocument,
  roleName,
} from './policy-schema.ts'
import { readPool } from './pools.ts'

/** A description, or under the name `key` a description or a list of permissions. */
function readRole(position: SourcePosition, key?: string): DeclaredRole {
  const described: z.infer<typeof describedRole> =
    key !== undefined && Array.isArray(position.value)
      ? { includedPermissions: position.parse(permissions) }
      : position.parse(describedRole)
  const { name = key, stage, deleted, includedPermissions } = described
  if (name === undefined) throw position.fault('"name": this key is required')
  if (name !== (key ?? name)) throw position.at('name').fault(`this name differs from its key, ${key}`)
  return {
    name,
    permissions: deleted || stage === 'DISABLED' ? [] : includedPermissions,
    from: position,
  }
}

/** A list or a map. */
function readRoles(position: SourcePosition): DeclaredRole[] {
  if (Array.isArray(position.value)) return position.items().map((item) => readRole(item))
  const byName = position.parse(z.record(roleName, z.unknown()).default({}))
  return Object.keys(byName).map((name) => readRole(position.at(name), name))
}

function readBindings(
  into: Declarations,
  resource: string,
  policy: AllowPolicy,
  position: SourcePosition,
): void {
  // Google gives a policy its etag, so it has accepted all that is in such a one.
  const handWritten = policy.etag === undefined
  for (const [index, { role, members, condition }] of policy.bindings.entries()) {
    const from = position.at('bindings', index)
    if (condition && policy.version !== 3)
      throw from.at('condition').fault('a policy with a condition needs version 3')
    into.bindings.push({ resource, role, members, condition, handWritten, from })
  }
}

function readDenials(into: Declarations, from: SourcePosition): void {
  const { name, rules, etag } = from.parse(denyPolicy)
  const before = into.denials.size
  readDenyPolicy(into, name, rules, { handWritten: etag === undefined, from })
  if (into.denials.size === before) throw from.fault('this deny policy is listed twice')
}

/** `projectId` is the project of a policy that names no resource; `folder` is where relative paths start. */
export function readPolicyFile(
  documents: readonly SourcePosition[],
  { projectId, projectNumber, folder }: { projectId: string; projectNumber: string; folder: string },
): Declarations {
  const read = new Declarations('policy-file')
  // Sources add up, but within one file a second entry is more likely a slip.
  const listed = new Set<string>()
  const listOnce = (text: string, position: SourcePosition): string => {
    const name = position.blame('', () => parseResourceName(text))
    const key = name.replace(/^projects\/\d+/, (project) =>
      project === `projects/${projectNumber}` ? `projects/${projectId}` : project,
    )
    if (listed.has(key)) throw position.fault(`${key} is listed twice`)
    listed.add(key)
    return name
  }

  for (const document of documents) {
    const has = (key: string): boolean => document.isMap && key in (document.value as object)
    if (has('includedPermissions')) {
      read.roles.push(readRole(document))
    } else if (has('rules') || isDenyPolicyName(document.at('name').value)) {
      readDenials(read, document)
    } else if (!has('resources') && (has('bindings') || has('etag'))) {
      const policy = document.parse(allowPolicy)
      const name = listOnce(policy.resourceId ?? `projects/${projectId}`, document)
      if (policy.resourceId === undefined)
        read.warnings.push(
          `${document.where}: this policy names no resource, and is taken as that of ${name}`,
        )
      read.resources.push({ name, showsPolicy: true, from: document })
      readBindings(read, name, policy, document)
    } else {
      const { resources, pools, groups } = document.parse(policyDocument)
      for (const [index, { name: text, policy, ...facts }] of resources.entries()) {
        const from = document.at('resources', index)
        const name = listOnce(text, from.at('name'))
        read.resources.push({
          name,
          ...facts,
          handWritten: true,
          showsPolicy: policy?.etag !== undefined,
          from,
        })
        if (policy) readBindings(read, name, policy, from.at('policy'))
      }
      for (const [index, pool] of pools.entries())
        read.pools.push(readPool(pool, document.at('pools', index), folder))
      for (const position of document.at('denyPolicies').items()) readDenials(read, position)
      for (const [group, accounts] of Object.entries(groups ?? {}))
        read.groups.set(group.toLowerCase(), accounts)
      for (const role of readRoles(document.at('roles'))) read.roles.push(role)
    }
  }
  return read
}
