import { type Endpoint, formatEndpoint } from '../core/address.ts'
import type { Cancel } from '../core/clock.ts'
import { Failure } from '../core/failure.ts'
import type { Caller, Connection, Identifier } from '../core/identity.ts'
import type { Named, Workload } from '../core/workload.ts'
import type { Roster } from './roster.ts'

export interface Port {
  readonly endpoint: Endpoint
  /** On a shared port, Pods are matched by address and `as` is for everyone else. */
  readonly shared: boolean
  readonly as: Named | undefined
}

const RECONNECT = new Failure('unavailable', 'the identity of this connection has changed; connect again')

function callerOf(answer: () => Workload | Failure): Caller {
  return {
    now() {
      const known = answer()
      return known instanceof Failure ? undefined : known
    },
    identify() {
      const known = answer()
      return known instanceof Failure ? Promise.reject(known) : Promise.resolve(known)
    },
    close() {},
  }
}

/** Identifies a caller by the port that it dialled, and on a shared port by its address. */
export class Ports implements Identifier {
  readonly #roster: Roster
  readonly #byAddress: Identifier
  readonly #ports = new Map<string, Port>()

  constructor(roster: Roster, byAddress: Identifier) {
    this.#roster = roster
    this.#byAddress = byAddress
  }

  add(port: Port): void {
    this.#ports.set(formatEndpoint(port.endpoint), port)
  }

  open(connection: Connection): Caller {
    const { address, localAddress, localPort } = connection
    // The order in which the kernel picks a listener.
    const hosts = [localAddress, ...(localAddress.includes(':') ? [] : ['0.0.0.0']), '::']
    const port = hosts.map((host) => this.#ports.get(formatEndpoint({ host, port: localPort }))).find(Boolean)
    if (port === undefined) return callerOf(() => RECONNECT)
    const answer = (): Workload | Failure | undefined =>
      this.#roster.shared(port.shared ? address : undefined, port.as)
    return answer() === undefined ? this.#byAddress.open(connection) : callerOf(() => answer() ?? RECONNECT)
  }

  onChange(listener: () => void): Cancel {
    const stops = [this.#roster.onChange(listener), this.#byAddress.onChange(listener)]
    return () => stops.forEach((stop) => stop())
  }
}
