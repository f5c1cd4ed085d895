// A binding as something to paste.
import { createHash } from 'node:crypto'
import { shellWord } from '../../../base/core/shell-word.ts'
import * as hcl from '../../common/hcl.ts'
import {
  FULL_NAME_ARGUMENTS,
  type ResourceKind,
  instanceServiceOf,
  kindsOf,
  lastArgumentOf,
} from '../model/resource-kinds.ts'
import { containersOf } from '../model/resource-names.ts'

export interface NewBinding {
  readonly resource: string
  readonly role: string
  readonly member: string
}

interface Holder {
  readonly name: string
  readonly kind: ResourceKind
  readonly values: Record<string, string>
}

/** The resource, or else the nearest one above it, that the tool can bind a role on. */
export function holderFor({ resource, role }: NewBinding, suits = (_kind: ResourceKind) => true): Holder {
  // Cloud SQL's instances take no policy.
  const fitsRole = ({ terraform }: ResourceKind): boolean => {
    const service = instanceServiceOf(terraform)
    return service === undefined || role.startsWith(`roles/${service}.`) || !role.startsWith('roles/')
  }
  // Any folder in an object's name could be a managed one, so only the bucket is sure to exist.
  const names = [resource, ...containersOf(resource).filter((name) => !name.includes('/managedFolders/'))]
  const [holder] = names.flatMap((name) =>
    kindsOf(name).flatMap(({ kind, values }) =>
      suits(kind) && fitsRole(kind) ? [{ name, kind, values }] : [],
    ),
  )
  if (holder === undefined) throw new Error(`no policy can be set on ${resource}`)
  return holder
}

/** One `google_*_iam_member` block, as `terraform fmt` would leave it. */
export function asTerraform(binding: NewBinding): string {
  const { role, member } = binding
  const { name, kind, values } = holderFor(binding)
  const last = lastArgumentOf(kind.pattern)
  // The provider wants the slash that ends a folder's name.
  if (last === 'managed_folder') values[last] += '/'
  const takesFullName = FULL_NAME_ARGUMENTS.includes(last)
  const fields = Object.entries({ ...(takesFullName ? { [last]: name } : values), role, member })
  const who = /([^/:[]+)(?:\/sa\/|[/:])([^/:\]@]+)\]?$/.exec(member)?.slice(1) ?? [
    /[^:@]*(?=@|$)/.exec(member)?.[0],
  ]
  // Without it, `my-data` and `my_data`, or one secret's name in two projects, would get one label.
  const digest = createHash('sha256').update(`${name} ${role} ${member}`).digest('hex').slice(0, 8)
  const label = [...who, role.replace(/.*[/.]/, ''), values[last]?.replace(/@.*/, ''), digest]
    .join('_')
    .replace(/\W+/g, '_')
    .replace(/^(?=\d)/, '_')
  const literals = Object.fromEntries(fields.map(([key, value]) => [key, hcl.literal(value)]))
  return hcl.resource(`${kind.terraform}_iam_member`, label, literals)
}

/** One `add-iam-policy-binding` command. */
export function asGcloud(binding: NewBinding): string {
  const { name, kind, values } = holderFor(binding, ({ gcloud }) => gcloud !== undefined)
  const id = Object.values(values).at(-1) ?? ''
  const isTopLevel = name.split('/').length === 2
  const target = name.startsWith('projects/_/')
    ? name.replace('projects/_/buckets/', 'gs://').replace('/managedFolders/', '/')
    : isTopLevel
      ? id
      : name
  // Without it, gcloud asks a question as soon as the policy has any condition. These commands lack it.
  const flags = /^(?:pubsub|tasks|run jobs)/.test(kind.gcloud ?? '') ? [] : ['--condition=None']
  return `gcloud ${kind.gcloud} add-iam-policy-binding ${shellWord(target)} --role=${shellWord(binding.role)} --member=${shellWord(binding.member)} ${flags.join(' ')}`.trim()
}
