// Turns the canary's report into a result for each step of a request.
import type { V1Pod } from '@kubernetes/client-node'
import type { CanaryReport, Problem } from '../../agent/canary/canary.ts'
import { shellWord } from '../../base/core/shell-word.ts'
import { METADATA_NAME } from '../../base/google/metadata-name.ts'
import type { KubeApi } from '../../base/kube/api.ts'
import { type CheckResult, type Step, broken, ok, skipped } from './check-result.ts'
import { logOf, restoreProvider, restoreRbac, uploadKeys } from './fixes.ts'
import { metadataAddresses } from './probe-pod.ts'

/** In the order of a request, each with what it means to have passed it. */
const PASSED = {
  interception: 'a pod reaches podmint',
  daemon: 'the daemon knows the pod, and reports no fault',
  tenant: 'the pod is not revoked, and no tenant list keeps it out',
  'token-request': 'the API server issues a token',
  keys: 'STS knows the key that the cluster signs with',
  sts: 'STS accepts that token',
  impersonation: 'the pod may act as its Google service account',
}
type PathStep = keyof typeof PASSED
const PATH = Object.keys(PASSED) as PathStep[]

export const PROBED_STEPS: readonly Step[] = [...PATH, 'dns']

/** By the code of a problem. Any other code is a fault of the daemon. */
const STEP_OF_CODE: readonly [RegExp, PathStep][] = [
  [/^(no-answer|other-server)$/, 'interception'],
  [/^(revoked|no-tenant|tenant-forbids-account)$/, 'tenant'],
  [/^token-request-/, 'token-request'],
  [/^sts-key-unknown$/, 'keys'],
  [/^(sts-.*|token-pending|proxy-refused|certificate-untrusted)$/, 'sts'],
  [/^impersonation-/, 'impersonation'],
]

const stepOf = (code = ''): PathStep => STEP_OF_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? 'daemon'

/** Whether podmint refuses because an operator has told it to. */
export const isIntended = (code: string | undefined): boolean => stepOf(code) === 'tenant'

/** doctor knows the release and its provider, so it can often give a command where the daemon can only give advice. */
async function fixFor(
  api: KubeApi,
  { code, fix }: Problem,
  daemon: V1Pod,
  subject: V1Pod | undefined,
): Promise<string> {
  const settings = daemon.spec?.containers[0]
  if (code === 'sts-provider-unknown' || code === 'sts-token-rejected')
    return (await restoreProvider(api, settings)) ?? fix ?? logOf(daemon)
  const commands: Record<string, string | undefined> = {
    revoked: `podmint revoke ${subject?.metadata?.namespace}/${subject?.spec?.serviceAccountName} --undo`,
    'token-request-forbidden': restoreRbac(daemon),
    // For example, an upgrade has given the policy a new audience, and the old daemon still asks for its own.
    'token-request-policy':
      "make the daemon's settings and the chart's admission policy agree: finish the upgrade, or helm rollback",
    'sts-key-unknown': uploadKeys(settings),
  }
  return commands[code] ?? fix ?? logOf(daemon)
}

function checkName({ name, address }: CanaryReport, daemon: V1Pod, subject: V1Pod | undefined): CheckResult {
  const found = typeof name === 'string' ? [] : name
  if (found.some((one) => metadataAddresses(daemon).includes(one)))
    return ok(`${METADATA_NAME} is ${found.join(', ')}`)
  const detail = `${METADATA_NAME} ${found.length > 0 ? `leads to ${found.join(', ')}` : `does not resolve (${String(name)})`}`
  const { dnsPolicy = 'ClusterFirst', hostNetwork, hostAliases } = subject?.spec ?? {}
  const clusterDns = dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork)
  if (clusterDns && !hostAliases?.some(({ hostnames }) => hostnames?.includes(METADATA_NAME)))
    return broken(detail, `podmint setup dns --metadata-address=${shellWord(address)}`)
  return broken(
    `${detail}, and the pod does not ask the cluster's DNS for it`,
    `set in the pod's spec hostAliases: [{ip: ${address}, hostnames: [${METADATA_NAME}]}]`,
  )
}

/** `subject` is the pod that the probe stood in for. Without one, the report is of the daemon's own exchange. */
export async function judge(
  api: KubeApi,
  report: CanaryReport,
  daemon: V1Pod,
  subject?: V1Pod,
): Promise<Map<Step, CheckResult>> {
  const results = new Map<Step, CheckResult>(PATH.map((step) => [step, ok(PASSED[step])]))
  if (subject === undefined)
    for (const step of ['tenant', 'impersonation'] as const) results.set(step, skipped('only with --pod'))

  const problems = [report.problem, report.podToken].filter((problem) => typeof problem === 'object')
  for (const { code } of problems) {
    // STS may fail before it looks at a key, so its failure leaves the step `keys` unproven too.
    const from = stepOf(code) === 'sts' ? 'keys' : stepOf(code)
    for (const step of PATH.slice(PATH.indexOf(from))) results.set(step, skipped('not reached'))
  }
  for (const problem of problems) {
    const status = isIntended(problem.code) ? 'refused' : 'broken'
    results.set(stepOf(problem.code), {
      status,
      detail: problem.cause,
      fix: await fixFor(api, problem, daemon, subject),
    })
  }
  return results.set('dns', checkName(report, daemon, subject))
}
