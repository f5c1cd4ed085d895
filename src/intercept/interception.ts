import type { Endpoint } from '../core/address.ts'
import type { Cancel, Clock } from '../core/clock.ts'
import { Failure } from '../core/failure.ts'
import type { Witness } from '../core/identity.ts'
import type { Log, Metrics } from '../core/telemetry.ts'
import { type Guard, skipAdvice, wantedFeatures } from './features.ts'
import { takeOver } from './handover.ts'
import { RuleKeeper } from './keeper.ts'
import { type Redirect, redirectOf } from './redirect.ts'
import { bridgeTo, ipv6IsOn } from './routing.ts'

export interface InterceptionOptions {
  readonly metadataAddresses: readonly string[]
  readonly skippedGuards: readonly Guard[]
  /** Lets the node's own sockets dial the listener, for host-network pods. */
  readonly admitsNode: boolean
  readonly clock: Clock
  readonly log: Log
  readonly metrics: Metrics
  /** Ends all upkeep. The rules stay. */
  readonly signal: AbortSignal
}

export interface Served {
  /** Starts accepting there, and gives the way to stop. */
  listen(endpoint: Endpoint): Promise<Cancel>
  readonly witness: Witness
  /** Addresses of pods that run now, which show what kind of network this is. */
  readonly podAddresses: readonly string[]
}

/** Brings pods' metadata requests to the server. All that is particular to Linux lies behind this. */
export interface Interception {
  /** Gives the endpoints that requests now arrive at. */
  serve(served: Served): Promise<Endpoint[]>
  /** Why requests may not arrive; undefined while they do. */
  problem(): string | undefined
}

// Enough to find a bridge among pods of several networks, at two short runs of `ip` each.
const PODS_SAMPLED = 3

function usableRedirects({ metadataAddresses, log }: InterceptionOptions): [Redirect, ...Redirect[]] {
  const wanted = metadataAddresses.map(redirectOf)
  if (new Set(wanted.map(({ family }) => family)).size < wanted.length) {
    throw new Failure('invalid', '--metadata-address: give one address of each IP version at most')
  }
  const [first, ...rest] = wanted.filter(({ family }) => family === 4 || ipv6IsOn())
  if (first === undefined) {
    throw new Failure(
      'invalid',
      '--metadata-address: IPv6 is off on this node; turn it on or give an IPv4 address',
    )
  }
  if (rest.length + 1 < wanted.length) log.info({}, 'IPv6 is off on this node, so only IPv4 is intercepted')
  return [first, ...rest]
}

/** Pods behind a bridge would get no answer at all, so say why now. */
async function checkBridge(keeper: RuleKeeper, { witness, podAddresses }: Served): Promise<void> {
  const { bridge: guard } = keeper.features
  const recorded = new Set(witness.attachments().flatMap(({ addresses }) => addresses))
  if (guard === 'trust' || (guard === 'pair' && podAddresses.some((address) => recorded.has(address)))) return
  const bridge = (await Promise.all(podAddresses.slice(0, PODS_SAMPLED).map(bridgeTo))).find(Boolean)
  if (bridge === undefined) return
  const cause =
    guard === 'pair'
      ? "no CNI result tells their ports; give the runtime's folder with --cni-cache (in the chart: cniCache)"
      : 'the kernel lacks nftables for bridges (CONFIG_NF_TABLES_BRIDGE); load its module'
  throw new Failure(
    'unavailable',
    `interception: pods on the bridge ${bridge} could forge each other's addresses, and ${cause} or, ` +
      skipAdvice('bridge-port'),
  )
}

/** From its return on, no pod reaches the node's own metadata service. */
export async function interceptWithNftables(options: InterceptionOptions): Promise<Interception> {
  const { skippedGuards, signal } = options
  const redirects = usableRedirects(options)
  const keeper = new RuleKeeper({ ...options, redirects, features: wantedFeatures(skippedGuards) })
  await keeper.prepare()
  signal.addEventListener('abort', () => keeper.stop())
  const endpoints = (port: number): Endpoint[] => redirects.map(({ target }) => ({ host: target, port }))

  return {
    problem: () => keeper.problem,
    async serve(served) {
      const listen = async (port: number): Promise<Cancel> => {
        const closers: Cancel[] = []
        const close = (): void => closers.forEach((closeOne) => closeOne())
        try {
          for (const endpoint of endpoints(port)) closers.push(await served.listen(endpoint))
        } catch (error) {
          close()
          throw error
        }
        return close
      }
      await checkBridge(keeper, served)
      keeper.follow(served.witness)
      const port = await takeOver({ ...options, listen, leadTo: (next) => keeper.leadTo(next) })
      await keeper.watch()
      return endpoints(port)
    },
  }
}
