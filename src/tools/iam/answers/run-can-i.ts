// What `can-i` and `who-can` can be asked. Each gives what to print, and the outcome that decides the exit status.
import { writeFileSync } from 'node:fs'
import { Failure, messageOf } from '../../../base/core/failure.ts'
import { fullName } from '../../../base/core/workload.ts'
import { type ManifestOptions, readManifests } from '../../manifests/manifests.ts'
import { type Outcome, isDoubt } from '../model/truth.ts'
import { type WorkloadIdentity, withNotes } from './access.ts'
import { formatAnswer, formatList } from './answer-text.ts'
import { bothSides } from './both-sides.ts'
import { compareAccess, formatChanges } from './compare.ts'
import { exchange } from './exchange.ts'
import { asJunit, check, formatChecks, readExpectations } from './expectations.ts'
import { type AccessOptions, type Sources, accessFrom, readSources } from './load.ts'
import { PlannedLinks } from './planned-links.ts'
import { formatHolders, waysTo, whoCan } from './who-can.ts'
import { Workloads } from './workloads.ts'

export interface Report {
  readonly outcome: Outcome
  readonly json: unknown
  readonly text: string
}

export interface Inputs extends AccessOptions, ManifestOptions {
  readonly manifests: readonly string[]
  /** Of the request, in milliseconds since 1970. */
  readonly time: number
  readonly warn: (warning: string) => void
}

export type FailOn = 'loss' | 'gain' | 'change'

const worstOf = (outcomes: readonly Outcome[]): Outcome =>
  (['no', 'unknown'] as const).find((one) => outcomes.includes(one)) ?? 'yes'

/** The workloads of the manifests, under each of these sets of sources. */
async function open(inputs: Inputs, ...sides: Sources[]): Promise<[Workloads, ...Workloads[]]> {
  const manifests = inputs.manifests.length > 0 ? readManifests(inputs.manifests, inputs) : undefined
  const opened = await Promise.all(
    (sides.length > 0 ? sides : readSources(inputs, inputs.policy)).map(
      async (side) =>
        new Workloads(await accessFrom(side, inputs), manifests, new PlannedLinks(side.sources)),
    ),
  )
  for (const warning of new Set(
    [
      manifests?.warnings ?? [],
      ...opened.flatMap(({ access }) => [access.warnings, access.doubt ?? []]),
    ].flat(),
  ))
    inputs.warn(warning)
  return opened as [Workloads]
}

export async function ask(
  inputs: Inputs,
  asked: WorkloadIdentity,
  permission: string,
  resource: string,
): Promise<Report> {
  const [workloads] = await open(inputs)
  const { access } = workloads
  const workload = workloads.get(asked)
  let answer = workloads.canI(workload, permission, resource, inputs.time)
  const { subject, token } = access.acting(workload, inputs.time)
  if (!answer.allowed && subject !== undefined && token.allowed) {
    const [, ...ways] = waysTo(access, access.question(permission, resource, inputs.time), true)
    const way = ways.find(({ question }) => access.policy.decide(subject, question).truth === true)
    if (way)
      answer = withNotes(
        answer,
        `${fullName(workload.account)} could get it by impersonating ${way.through.join(', and then ')}`,
      )
  }
  return { outcome: answer.outcome, json: answer, text: formatAnswer(answer) }
}

export async function list(inputs: Inputs, asked: WorkloadIdentity): Promise<Report> {
  const [workloads] = await open(inputs)
  const workload = workloads.get(asked)
  if (workloads.alternatives(workload).length > 0 || workload.mayGetNoToken)
    inputs.warn(`${fullName(asked.account)} may be linked to a Google account; ${workload.linkDoubt}`)
  const held = workloads.access.list(workload)
  const outcome = workloads.access.doubt ? 'unknown' : (held.link?.outcome ?? 'yes')
  return { outcome, json: held, text: formatList(held) }
}

export async function expect(inputs: Inputs, file: string, junit?: string): Promise<Report> {
  const expectations = readExpectations(file)
  const [workloads] = await open(inputs)
  const checks = expectations.flatMap((expectation) => check(expectation, workloads, inputs.time))
  try {
    if (junit !== undefined) writeFileSync(junit, asJunit(checks))
  } catch (error) {
    throw new Failure('invalid', `--junit: ${messageOf(error)}`)
  }
  const outcomes = checks.map(
    ({ result }) => (({ passed: 'yes', failed: 'no', unknown: 'unknown' }) as const)[result],
  )
  return { outcome: worstOf(outcomes), json: checks, text: formatChecks(checks) }
}

/** The outcome is no if there is a change of the kind to fail on. */
export async function since(
  inputs: Inputs,
  policy: Inputs['policy'],
  asked: WorkloadIdentity | undefined,
  failOn: FailOn = 'loss',
): Promise<Report> {
  const [later, earlier] = readSources(inputs, inputs.policy, policy) as [Sources, Sources]
  const [after, before = after] = await open(inputs, ...bothSides(later, earlier))
  if (asked) after.get(asked)
  const accounts = new Map([...before.all, ...after.all].map((account) => [fullName(account), { account }]))
  if (!asked && accounts.size === 0)
    throw new Failure('invalid', '--since needs --as, or manifests with -f that name a ServiceAccount')
  const compared: WorkloadIdentity[] = asked ? [asked] : [...accounts.values()]
  const changes = compareAccess(before, after, compared, inputs.time)
  const failing = changes.flatMap(
    ({ gains, loses }) => ({ loss: loses, gain: gains, change: [...gains, ...loses] })[failOn],
  )
  const outcomes = failing.map(({ certain }) => (certain ? 'no' : 'unknown'))
  // Without its principal, not even the bindings that a workload may have are known.
  const isBlind = ({ access }: Workloads): boolean =>
    access.doubt !== undefined ||
    compared.some(({ account, uid }) => {
      const { principal, admitted } = exchange(access.provider, account, uid)
      return principal === undefined && admitted !== false
    })
  if (![before, after].some(isBlind))
    return { outcome: worstOf(outcomes), json: changes, text: formatChanges(changes) }
  const text = `${changes.length > 0 ? formatChanges(changes) : ''}podmint cannot tell which principals the workloads get\n`
  return { outcome: worstOf([...outcomes, 'unknown']), json: changes, text }
}

/** The outcome is unknown if the list may be too long or too short. */
export async function who(inputs: Inputs, permission: string, resource: string): Promise<Report> {
  const [workloads] = await open(inputs)
  const question = workloads.access.question(permission, resource, inputs.time)
  const holders = whoCan(workloads, question)
  const { policy } = workloads.access
  const group = holders.find(
    ({ name }) => name.startsWith('group:') && !policy.facts.groups.has(name.slice('group:'.length)),
  )
  const lack =
    policy.unknownToSources(question) ||
    (group !== undefined &&
      policy.accounts.size > 0 &&
      `no source says which service accounts are in ${group.name}, so whoever can impersonate one is not listed`)
  if (isDoubt(lack)) inputs.warn(lack)
  return {
    outcome: lack || workloads.access.doubt || holders.some(({ doubt }) => doubt) ? 'unknown' : 'yes',
    json: holders,
    text: formatHolders(holders),
  }
}
