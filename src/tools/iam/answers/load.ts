// From the sources and the flags to what a cluster's workloads may do: the entry for `can-i`, `identities` and the library.
import { Failure } from '../../../base/core/failure.ts'
import { type Provider, type Site, providerFor } from '../../../base/google/provider.ts'
import { assemble } from '../engine/assemble.ts'
import type { StandIns } from '../engine/subject.ts'
import type { Declarations } from '../model/model.ts'
import { type PolicyInput, openSources } from '../sources/read.ts'
import { Access } from './access.ts'
import { chooseProvider } from './choose-provider.ts'

export interface AccessOptions {
  readonly policy: readonly PolicyInput[]
  readonly site: Site
  readonly provider?: Provider | undefined
  /** The parts of `site` that are only defaults, which a plan or an export that names its project overrides. */
  readonly defaults?: StandIns & { readonly projectId: boolean }
}

export interface Sources {
  readonly sources: readonly Declarations[]
  /** With the project that the sources name, if that was left to them. */
  readonly site: Site
  readonly standIns: StandIns
}

// With the wrong project every answer is no, and a check for "must be denied" would pass by accident.
// So where no flag names the cluster's project, it is taken from what Terraform or Google wrote.
const membersIn = (sources: readonly Declarations[]): string[] =>
  sources.flatMap(({ bindings }) =>
    bindings.flatMap((one) => (one.sensitive || one.handWritten ? [] : one.members)),
  )

/** The project whose pool the bindings name; else that of the declared pools; else that of the resources. */
function projectIdIn(allSources: readonly Declarations[], fallback: string): string {
  const sources = allSources.filter(({ format }) => format !== 'policy-file')
  const inResources = sources.flatMap(({ resources }) =>
    resources.flatMap(({ name, sensitive }) =>
      sensitive ? [] : (/(?<=^projects\/)[a-z][^/]*/.exec(name) ?? []),
    ),
  )
  const ofFixedPools = membersIn(allSources).flatMap(
    (member) => /(?<=[:/])[a-z][a-z0-9-]*(?=\.svc\.id\.goog\b)/.exec(member) ?? [],
  )
  const ofPools = sources
    .flatMap(({ pools }) => pools.flatMap(({ project }) => project ?? []))
    .filter((project) => inResources.includes(project))
  const named = [...new Set([ofFixedPools, ofPools, inResources].find(({ length }) => length > 0))]
  if (named.length === 0 && sources.some(({ bindings }) => bindings.some(({ sensitive }) => sensitive)))
    throw new Failure(
      'invalid',
      "the sources mark their project as sensitive; give the cluster's with --project-id",
    )
  if (named.length === 0 || named.includes(fallback)) return fallback
  if (named.length === 1) return named[0] as string
  throw new Failure(
    'invalid',
    `the sources name several projects (${named.slice(0, 10).join(', ')}); give the cluster's with --project-id`,
  )
}

/** A member's number is not taken for it: that of the resource's project in place of the cluster's is a common slip. */
const projectNumberIn = (sources: readonly Declarations[], projectId: string): string | undefined =>
  sources
    .flatMap(({ resources }) => resources)
    .find(({ name, number }) => number && name === `projects/${projectId}`)?.number

/** Reads each set of sources. All are about one cluster, even if only one names its project or gives its number. */
export function readSources(
  { site: given, provider, defaults }: Omit<AccessOptions, 'policy'>,
  ...policies: AccessOptions['policy'][]
): Sources[] {
  const readers = policies.map(openSources)
  let sides = readers.map((read) => read(given))
  const projectId = defaults?.projectId ? projectIdIn(sides.flat(), given.projectId) : given.projectId
  if (projectId !== given.projectId) sides = readers.map((read) => read({ ...given, projectId }))
  // The name of an ordinary provider holds its project's number.
  const ownNumber = sides.flat().some(({ format, pools }) => format !== 'policy-file' && pools.length > 0)
    ? provider?.projectNumber
    : undefined
  const found = defaults?.projectNumber
    ? (projectNumberIn(sides.flat(), projectId) ?? ownNumber)
    : given.projectNumber
  // The defaults describe the offline project truly. For any other they only stand in.
  const isOffline = defaults?.projectId && projectId === given.projectId
  const site = { ...given, projectId, projectNumber: found ?? given.projectNumber }
  const standIns = isOffline
    ? {}
    : { projectNumber: found === undefined, cluster: defaults?.cluster && provider === undefined }
  return sides.map((sources) => ({ sources, site, standIns }))
}

export async function accessFrom(
  { sources, site, standIns }: Sources,
  { provider, defaults }: Pick<AccessOptions, 'provider' | 'defaults'>,
): Promise<Access> {
  const { policy, warnings } = await assemble(sources, { site, standIns })
  const hints = {
    named: provider?.audience,
    own: providerFor(site).audience,
    isClusterGiven: defaults?.cluster === false,
    isProjectGiven: !defaults?.projectId,
  }
  return new Access(policy, chooseProvider(policy.facts, hints), warnings)
}

/** Any fault of the input is an `invalid` Failure. */
export const loadAccess = async (options: AccessOptions): Promise<Access> =>
  accessFrom(readSources(options, options.policy)[0] as Sources, options)
