import type { Cancel } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import type { Mirror } from '../../base/core/identity.ts'
import { Listeners } from '../../base/core/listeners.ts'
import {
  type Named,
  type Pod,
  type ServiceAccount,
  type Workload,
  accountKey,
  fullName,
} from '../../base/core/workload.ts'
import type { PlannedLinks } from '../iam/answers/planned-links.ts'
import type { Manifests } from '../manifests/manifests.ts'
import { stableUid } from '../manifests/stable-uid.ts'
import { processAs } from './machine.ts'

const NAMES_SHOWN = 8
const DEFAULT: Named = { namespace: 'default', name: 'default' }

function plainAccount({ namespace, name }: Named): ServiceAccount {
  const uid = stableUid('ServiceAccount', { namespace, name })
  return { namespace, name, uid, link: { principalAsEmail: false } }
}

function listOf(names: Iterable<string>): string {
  const sorted = [...names].sort()
  const more = sorted.length > NAMES_SHOWN ? ` and ${sorted.length - NAMES_SHOWN} more` : ''
  return sorted.slice(0, NAMES_SHOWN).join(', ') + more
}

/** The identities that the manifests and the policy's plans offer. Where they leave a doubt about a caller, it gets none. */
export class DeclaredIdentities {
  readonly #listeners = new Listeners()
  /** By full name. Undefined without manifests, when every name is a plain account. */
  #accounts: Map<string, ServiceAccount> | undefined
  #planned: PlannedLinks | undefined
  readonly #workloads = new Map<string, Workload>()
  /**
   * Every address that a Pod has had. Say a Pod at 127.0.0.2 is deleted from the manifests while its program
   * still runs: if its address were forgotten, that program would go on as the account of `--as`.
   */
  readonly #addresses = new Set<string>()
  #addressed: readonly Pod[] = []

  /** The Pods that have a `status.podIP`. */
  get addressed(): readonly Pod[] {
    return this.#addressed
  }

  /** `lacksChosenAccount`: some port has no `--as`, so the manifests alone must say who its callers are. */
  update({ accounts, pods, unfilled = [] }: Manifests, lacksChosenAccount: boolean): void {
    const implied = pods.map(({ namespace, accountName }) => plainAccount({ namespace, name: accountName }))
    const all = new Map([...implied, ...accounts, ...unfilled].map((account) => [fullName(account), account]))
    const addressed = pods.filter(({ addresses }) => addresses.length > 0)
    if (lacksChosenAccount && all.size > 1 && addressed.length + this.#addresses.size === 0) {
      throw new Failure(
        'invalid',
        `the manifests name several ServiceAccounts (${listOf(all.keys())}), and nothing tells their callers ` +
          'apart. Choose one with --as NS/SA, give each a port with --listen-as HOST:PORT=NS/SA, ' +
          'or give each Pod a status.podIP',
      )
    }
    this.#accounts = all
    this.#addressed = addressed
    for (const address of addressed.flatMap(({ addresses }) => addresses)) this.#addresses.add(address)
    this.#changed()
  }

  plan(links: PlannedLinks): void {
    this.#planned = links
    this.#changed()
  }

  #changed(): void {
    for (const [name, { account }] of this.#workloads) {
      const current = this.#account(account)
      if (current === undefined || accountKey(current) !== accountKey(account)) this.#workloads.delete(name)
    }
    this.#listeners.notify()
  }

  onChange(listener: () => void): Cancel {
    return this.#listeners.add(listener)
  }

  followAccount(named: Named, mirror: Mirror<ServiceAccount>): Cancel {
    const tell = (): void => mirror.replace([this.#account(named) ?? []].flat())
    tell()
    return this.onChange(tell)
  }

  /** A mistyped name must not pass as an account without annotations, so it has to be in the manifests. */
  named(named: Named): Workload | Failure {
    const name = fullName(named)
    const known = this.#workloads.get(name)
    if (known !== undefined) return known
    const account = this.#account(named)
    if (account === undefined) {
      return new Failure(
        'denied',
        `the ServiceAccount ${name} is not in the manifests, which name ${listOf(this.#accounts?.keys() ?? []) || 'none'}; ` +
          'an object without metadata.namespace is in "default", or in that of --namespace',
      )
    }
    const workload = processAs(account)
    this.#workloads.set(name, workload)
    return workload
  }

  /** A caller's identity, given the port's `--as`. Undefined if the caller must be looked up among the Pods. */
  forCaller(address: string | undefined, chosen: Named | undefined): Workload | Failure | undefined {
    if (address !== undefined && this.#addresses.has(address)) return undefined
    if (chosen !== undefined) return this.named(chosen)
    if (this.#addresses.size > 0) return undefined
    const [only] = this.#accounts?.values() ?? [DEFAULT]
    return only
      ? this.named(only)
      : new Failure('denied', 'the manifests hold no ServiceAccount and no workload')
  }

  #account(named: Named): ServiceAccount | undefined {
    // Every namespace has a `default` without a manifest.
    const implicit = this.#accounts === undefined || named.name === 'default' || this.#planned?.has(named)
    const account = this.#accounts?.get(fullName(named)) ?? (implicit ? plainAccount(named) : undefined)
    if (account === undefined || this.#planned === undefined) return account
    const { link = account.link, doubt } = this.#planned.linkOf(named, account.link)
    if (doubt === undefined) return { ...account, link }
    const why = `podmint cannot tell whom ${fullName(named)} is linked to: ${doubt}`
    return { ...account, link: new Failure('denied', why) }
  }
}
