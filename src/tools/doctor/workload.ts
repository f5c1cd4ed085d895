// The steps of one pod's request: a pod of the user's, or a plain probe on some node.
import type { V1Container, V1Pod } from '@kubernetes/client-node'
import type { Clock } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { isRevoked, readRevocations } from '../../base/kube/revocations.ts'
import type { UserApi } from '../../base/kube/user-api.ts'
import { flagValue } from '../common/installation.ts'
import { revocationsIfVisible } from '../common/installed-revocations.ts'
import {
  type CheckResult,
  type Step,
  type StepResult,
  ok,
  skipped,
  unknown,
  warning,
} from './check-result.ts'
import { bypassed, explainSilence } from './drops.ts'
import { checkEnvironment } from './environment.ts'
import { checkFederation } from './federation.ts'
import { kubectl } from './fixes.ts'
import { blamePolicies, egressPolicies, labelsThatMatter } from './network-policy.ts'
import { metadataAddresses, runProbe } from './probe-pod.ts'
import { type AccountResult, checkAccount, checkPod } from './subject.ts'
import { PROBED_STEPS, judge } from './token-path.ts'

export interface Examiner {
  readonly api: UserApi
  readonly clock: Clock
}

type Results = Map<Step, CheckResult>

async function probe({ api, clock }: Examiner, daemon: V1Pod, subject?: V1Pod): Promise<Results> {
  const listed = subject ? await egressPolicies(api, subject).catch(unknown) : []
  const policies = Array.isArray(listed) ? listed : []
  const startedAt = clock.now()
  const labels = labelsThatMatter(policies, subject ?? {})
  const report = await runProbe(api, clock, { daemon, subject, labels })
  const results = await judge(api, report, daemon, subject)
  const { problem, address } = report
  // If the policies could not be listed, the probe lacked the labels that they select on, and proves nothing of them.
  if (!Array.isArray(listed)) results.set('network-policy', listed)
  else if (report.daemon) results.set('network-policy', ok('none stops the request'))
  if (problem?.code === 'other-server') return results.set('interception', bypassed(problem.cause, daemon))
  if (problem?.code !== 'no-answer') return results

  const blame = subject && blamePolicies(policies, subject, address)
  if (blame && (await runProbe(api, clock, { daemon })).daemon !== undefined)
    return results.set('network-policy', blame).set('interception', skipped('not reached'))
  const explained = await explainSilence(api, clock, daemon, startedAt)
  return explained
    ? results.set('interception', { ...explained, detail: `${problem.cause}: ${explained.detail}` })
    : results
}

/** Runs a probe pod beside this daemon, standing in for `subject` if given. Steps that it did not reach are left out. */
export function probeNode(examiner: Examiner, daemon: V1Pod, subject?: V1Pod): Promise<Results> {
  return probe(examiner, daemon, subject).catch(
    (error: unknown) => new Map([['interception', unknown(error)]]),
  )
}

async function accountOf(api: KubeApi, { metadata, spec }: V1Pod): Promise<AccountResult> {
  const name = spec?.serviceAccountName
  if (!name) return skipped('the pod has none')
  return checkAccount(api, { namespace: metadata?.namespace ?? '', name }).catch(unknown)
}

/** `daemon` is the one that serves the pod's node, if any does. */
export async function examinePod(
  examiner: Examiner,
  pod: V1Pod,
  daemon: V1Pod | undefined,
): Promise<StepResult[]> {
  const { api } = examiner
  const { googleAccount, markedRevoked: _, ...account } = await accountOf(api, pod)
  const hostNetworkServed = !daemon || flagValue(daemon.spec?.containers[0], 'host-network-pods') === 'true'
  const results: Results = new Map([
    ['pod', checkPod(pod, hostNetworkServed)],
    ['service-account', account],
  ])
  const worthProbing = [...results.values()].every(({ status }) => status !== 'broken')
  // On an IPv6-only cluster, clients dial the IPv6 address.
  const ipv6 = pod.status?.podIPs?.every(({ ip }) => ip.includes(':')) === true
  const addresses = metadataAddresses(daemon)
  const address = addresses.find((one) => one.includes(':') === ipv6) ?? addresses[0] ?? ''
  results.set('environment', await checkEnvironment(api, pod, address).catch(unknown))

  const probed = daemon && worthProbing ? await probeNode(examiner, daemon, pod) : undefined
  for (const step of ['network-policy', ...PROBED_STEPS] as const)
    results.set(step, probed?.get(step) ?? skipped(daemon ? 'not reached' : 'no daemon'))
  if (account.status === 'ok' && !googleAccount && results.get('impersonation')?.status === 'ok')
    results.set('impersonation', skipped('no Google service account is linked'))
  return [...results].map(([step, result]) => ({ step, ...result }))
}

/** `daemon` gives the provider that other pods use, if podmint is installed. */
export async function examineFederatedPod(
  api: KubeApi,
  pod: V1Pod,
  daemon: V1Container | undefined,
): Promise<StepResult[]> {
  const { metadata = {}, status } = pod
  const { googleAccount, markedRevoked, ...account } = await accountOf(api, pod)
  const revocations = readRevocations(await revocationsIfVisible(api))
  const name = { namespace: metadata.namespace ?? '', name: pod.spec?.serviceAccountName ?? '' }
  const isListed = !(revocations instanceof Failure) && isRevoked(name, revocations)
  const revoked = warning(
    'its ServiceAccount is revoked, but a pod that federates still gets tokens',
    kubectl(metadata, 'delete', `pod/${metadata.name}`),
  )
  const federation =
    account.status === 'ok' ? checkFederation(pod, googleAccount, daemon) : skipped('not reached')
  return [
    {
      step: 'pod',
      ...ok(`${metadata.namespace}/${metadata.name} is ${status?.phase}, and federates with no daemon`),
    },
    { step: 'service-account', ...(markedRevoked || isListed ? revoked : account) },
    { step: 'federation', ...federation },
    {
      step: 'sts',
      ...skipped("not tried: the pod's own client calls Google, and its error names the cause"),
    },
  ]
}
