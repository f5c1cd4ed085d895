// Follows a pod's request for a token, and reports once on each step that applies.
import { randomInt } from 'node:crypto'
import type { V1Pod } from '@kubernetes/client-node'
import pLimit from 'p-limit'
import { Failure } from '../../base/core/failure.ts'
import { type Named, fullName } from '../../base/core/workload.ts'
import { kubePath } from '../../base/kube/api.ts'
import { type Installation, containerOf, findInstallation } from '../common/installation.ts'
import type { UserApi } from '../../base/kube/user-api.ts'
import { checkAdmission } from './admission.ts'
import {
  type CheckResult,
  type Step,
  type StepResult,
  acrossNodes,
  checkEachNode,
  skipped,
  unknown,
} from './check-result.ts'
import {
  NOT_INSTALLED,
  checkCoverage,
  checkDaemons,
  listPods,
  nodeOf,
  servingDaemons,
  unlessLookAlike,
} from './daemons.ts'
import { checkBootGuard } from './daemon-log.ts'
import { checkDenials } from './denials.ts'
import { checkDrops } from './drops.ts'
import { isFederated } from './federation.ts'
import { checkImagePull } from './image-pull.ts'
import { checkKeyUpload } from './key-upload.ts'
import { checkMode } from './mode.ts'
import { readPod } from './subject.ts'
import { PROBED_STEPS } from './token-path.ts'
import { type Examiner, examineFederatedPod, examinePod, probeNode } from './workload.ts'

export interface DoctorOptions extends Examiner {
  readonly pod: Named | undefined
  readonly node: string | undefined
  /** Where to look for denied pods, if not everywhere. */
  readonly namespace: string | undefined
  readonly maxNodes: number
  /** Hears of each step as it ends. */
  readonly report: (result: StepResult) => void
  /** Hears of each node as its probe ends. */
  readonly progress: (node: string, done: number, total: number) => void
}

const PROBES_AT_ONCE = 10

/** At random, so that runs on a cluster above the limit do not all see the same nodes. */
function sample<T>(items: readonly T[], count: number): T[] {
  const rest = [...items]
  return items.length <= count
    ? rest
    : items.slice(0, count).flatMap(() => rest.splice(randomInt(rest.length), 1))
}

async function requireNode(api: UserApi, name: string): Promise<void> {
  const reply = await api.request(kubePath`/api/v1/nodes/${name}`)
  if (reply.status === 404) throw new Failure('invalid', `--node: there is no node ${name}`)
}

async function probeNodes(options: DoctorOptions, daemons: readonly V1Pod[]): Promise<void> {
  const byNode = new Map<string, Map<Step, CheckResult>>()
  await pLimit(PROBES_AT_ONCE).map(daemons, async (daemon) => {
    byNode.set(nodeOf(daemon), await probeNode(options, daemon))
    options.progress(nodeOf(daemon), byNode.size, daemons.length)
  })
  for (const step of PROBED_STEPS) {
    const results = [...byNode].map(
      ([node, steps]) => [node, steps.get(step) ?? skipped('not reached')] as const,
    )
    options.report({ step, ...acrossNodes(new Map(results)) })
  }
}

async function diagnoseInstalled(
  options: DoctorOptions,
  installation: Installation,
  subject: V1Pod | undefined,
): Promise<void> {
  const { api, report, maxNodes } = options
  const check = async (step: Step, work: Promise<CheckResult>): Promise<void> =>
    report({ step, ...(await work.catch(unknown)) })

  const node = subject?.spec?.nodeName ?? options.node
  // Probes run a daemon's image under other pods' ServiceAccounts. A tenant can copy the labels, but
  // one that is let on the host's network can get at the node's other pods already.
  const daemons = (await listPods(api, installation, 'daemon', node)).filter(({ spec }) => spec?.hostNetwork)
  const serving = servingDaemons(daemons)
  const daemonOn = new Map(serving.map((daemon) => [nodeOf(daemon), daemon]))
  const readiness = await checkDaemons(api, installation, daemons, node).catch(unknown)
  report({ step: 'daemonset', ...unlessLookAlike(installation, readiness) })
  await check('mode', checkMode(api, installation, serving))
  await check('admission', checkAdmission(api, installation))
  if (subject === undefined && node === undefined)
    await check('coverage', checkCoverage(api, installation, daemons, maxNodes))

  const daemonBeside = ({ spec }: V1Pod): V1Pod | undefined => daemonOn.get(spec?.nodeName ?? '')
  const probed = subject ? [daemonBeside(subject) ?? []].flat() : sample(serving, maxNodes)
  if (subject !== undefined) (await examinePod(options, subject, probed[0])).forEach(report)
  else await probeNodes(options, probed)

  const nodes = probed.map(nodeOf)
  const onEachNode = (checkOne: (daemon: V1Pod) => Promise<CheckResult>): Promise<CheckResult> =>
    checkEachNode(nodes, (name) => checkOne(daemonOn.get(name) ?? {}))
  await check(
    'drops',
    onEachNode((daemon) => checkDrops(api, daemon, options.pod && fullName(options.pod))),
  )
  await check(
    'boot-guard',
    onEachNode((daemon) => checkBootGuard(api, daemon)),
  )
  await check('key-upload', checkKeyUpload(api, installation))
  if (subject === undefined) {
    const examine = (pod: V1Pod): Promise<StepResult[]> => examinePod(options, pod, daemonBeside(pod))
    await check('denials', checkDenials(api, { namespace: options.namespace, node }, examine))
  }
  if (probed.length === 0) report({ step: 'image-pull', ...skipped('no daemon') })
  else await check('image-pull', checkImagePull(api, installation, nodes, subject))
}

export async function diagnose(options: DoctorOptions): Promise<void> {
  const { api, report } = options
  const subject = options.pod && (await readPod(api, options.pod))
  if (options.node !== undefined) await requireNode(api, options.node)
  const installation = await findInstallation(api)

  if (subject !== undefined && isFederated(subject)) {
    if (installation?.isConfirmed === false)
      report({ step: 'daemonset', ...unlessLookAlike(installation, skipped('it names the provider')) })
    for (const result of await examineFederatedPod(api, subject, containerOf(installation?.daemonSet)))
      report(result)
    if (installation)
      report({ step: 'key-upload', ...(await checkKeyUpload(api, installation).catch(unknown)) })
  } else if (installation === undefined) report({ step: 'daemonset', ...NOT_INSTALLED })
  else await diagnoseInstalled(options, installation, subject)
}
