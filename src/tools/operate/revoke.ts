// A revocation is an entry in a ConfigMap that only the administrator can write. It is also marked on each
// ServiceAccount: that makes a kubelet drop its cached registry logins, and podmint 0.2 knows nothing else.
import type { V1Pod, V1ServiceAccount } from '@kubernetes/client-node'
import pLimit from 'p-limit'
import { type Clock, HOUR } from '../../base/core/clock.ts'
import { Failure } from '../../base/core/failure.ts'
import { type Named, fullName } from '../../base/core/workload.ts'
import { REVOKED, TOKENS_DROPPED } from '../../base/kube/annotations.ts'
import { type KubeApi, kubePath } from '../../base/kube/api.ts'
import { refusalOf } from '../../base/kube/client.ts'
import { listAll } from '../../base/kube/list-pages.ts'
import { corePath } from '../common/core-path.ts'
import {
  EVERY_ACCOUNT,
  type Revocations,
  getRevocations,
  isRevoked,
  keyOf,
  readRevocations,
} from '../../base/kube/revocations.ts'
import { revocationsName, watchedRevocations } from '../common/installed-revocations.ts'
import { someOf } from '../doctor/check-result.ts'
import { isFederated } from '../doctor/federation.ts'
import { type InstalledSite, readInstalledSite } from './installed-site.ts'
import { addEntry, removeEntry } from './revocation-entries.ts'
import { type GoogleStep, stepsAtGoogle } from './steps-at-google.ts'

export type RevokeAction = 'revoke' | 'undo' | 'drop-tokens'

export interface RevokeReport {
  /** `NAMESPACE/NAME`, or `NAMESPACE/*`. */
  readonly serviceAccount: string
  /** Whether it is revoked now, as far as this user can see. */
  readonly revoked: boolean
  /** Whether the administrator's ConfigMap revokes it. Undefined if that was out of reach, or may be another. */
  readonly byAdministrator: boolean | undefined
  /** When the last token that podmint has handed out expires, in RFC 3339. Not given after `undo`. */
  readonly tokensValidUntil?: string
  readonly atGoogle: readonly GoogleStep[]
  readonly warnings: readonly string[]
  /** Whether all was done that this user has the right to do, and in a ConfigMap that the daemons watch. */
  readonly complete: boolean
}

type Marks = Record<string, string | null>

// podmint asks Kubernetes and Google for an hour, and never more.
const TOKEN_LIFETIME_MS = HOUR
const PATCHES_AT_ONCE = 8

const accountPath = ({ namespace, name }: Named): string =>
  kubePath`/api/v1/namespaces/${namespace}/serviceaccounts/${name}`

const noAccount = ({ namespace, name }: Named): Failure =>
  new Failure(
    'invalid',
    `there is no ServiceAccount ${namespace}/${name}; '${namespace}/*' covers future ones too`,
  )

/** A mistyped name must not be reported as revoked. */
async function checkExists(api: KubeApi, target: Named): Promise<void> {
  const isMissing = async (path: string): Promise<boolean> => (await api.request(path)).status === 404
  const { namespace, name } = target
  if (name !== EVERY_ACCOUNT) {
    if (await isMissing(accountPath(target))) throw noAccount(target)
  } else if (await isMissing(kubePath`/api/v1/namespaces/${namespace}`))
    throw new Failure('invalid', `there is no namespace ${namespace}`)
}

async function federatedPods(api: KubeApi, { namespace, name }: Named): Promise<string[]> {
  const selectors = name === EVERY_ACCOUNT ? {} : { fieldSelector: `spec.serviceAccountName=${name}` }
  const pods = await listAll<V1Pod>(api, corePath('pods', namespace), selectors)
  return pods.filter(isFederated).map(({ metadata }) => metadata?.name ?? '')
}

/** In an incident, one step's failure must not keep the others from being tried. */
class Warnings {
  readonly texts: string[] = []
  /** False once a step has failed that this user has the right to take. */
  complete = true

  /** For `catch`: turns a Failure into a warning. */
  of(consequence: string): (error: unknown) => undefined {
    return (error) => {
      if (!(error instanceof Failure)) throw error
      this.texts.push(`${consequence}: ${error.message}`)
      this.complete &&= error.kind === 'denied' || error.kind === 'not-found'
    }
  }
}

interface Order {
  readonly api: KubeApi
  readonly target: Named
  readonly action: RevokeAction
  /** In RFC 3339. */
  readonly at: string
  readonly warnings: Warnings
}

interface EntryOutcome {
  readonly installed: InstalledSite | undefined
  /** As they are now. Undefined if they are out of reach, unreadable, or not known to be the daemons'. */
  readonly entries: Revocations | undefined
  readonly changed: boolean
}

/** Undefined if the daemons are not seen to watch `given`. It is then written all the same, unless it is a slip. */
async function siteThatWatches(
  api: KubeApi,
  given: Named,
  warnings: Warnings,
): Promise<InstalledSite | undefined> {
  const unchecked = warnings.of(`could not check that the daemons watch ${fullName(given)}`)
  const installed = await readInstalledSite(api).catch(unchecked)
  if (installed !== undefined) {
    const watched = fullName(revocationsName(installed.installation))
    if (watched === fullName(given)) return installed
    const slip = `the daemons' revocations are in ${watched}, not ${fullName(given)}`
    // A DaemonSet that may be a tenant's must not be able to stop a revocation.
    if (installed.installation.isConfirmed)
      throw new Failure('invalid', `--revocations: ${slip}; leave it out`)
    unchecked(new Failure('invalid', `it seems that ${slip}`))
  }
  warnings.complete = false
  return undefined
}

async function changeEntry(
  { api, target, action, at, warnings }: Order,
  given?: Named,
): Promise<EntryOutcome> {
  // An owner may stop their own account with the mark alone. Nothing but an entry covers a namespace.
  const doWithout = (error: unknown): undefined => {
    if (target.name === EVERY_ACCOUNT && action !== 'drop-tokens') throw error
    return warnings.of("the administrator's revocations are out of reach, so only the annotation is changed")(
      error,
    )
  }
  const installed = await (given
    ? siteThatWatches(api, given, warnings)
    : readInstalledSite(api).catch(doWithout))
  const name = given ?? (installed && revocationsName(installed.installation))
  const configMap = name && (await getRevocations(api, name).catch(doWithout))
  if (name === undefined || configMap === undefined) return { installed, entries: undefined, changed: false }

  const edit = { revoke: addEntry, undo: removeEntry, 'drop-tokens': undefined }[action]
  const warn = (text: string): void => void warnings.texts.push(text)
  const after = (await edit?.({ api, name, configMap, target, at, warn }).catch(doWithout)) ?? configMap
  const read = readRevocations(after)
  const entries = read instanceof Failure ? warnings.of('the daemons serve nobody')(read) : read
  return { installed, entries: installed && entries, changed: after !== configMap }
}

/** A namespace's revocation marks its accounts as `NS/*`, so that undoing it leaves other marks alone. */
function marksFor(
  { target, action, at }: Order,
  { metadata }: V1ServiceAccount,
  entries?: Revocations,
): Marks {
  const present = metadata?.annotations?.[REVOKED]
  const everyAccount = { namespace: target.namespace, name: EVERY_ACCOUNT }
  const isNamespace = target.name === EVERY_ACCOUNT
  if (action === 'drop-tokens') return { [TOKENS_DROPPED]: at }
  // With both marks, a node that was cut off from the revocation to its undoing drops its old tokens too.
  if (action === 'revoke')
    return { [REVOKED]: isNamespace ? present || fullName(target) : at, [TOKENS_DROPPED]: at }
  const hasOwnEntry = entries?.has(keyOf({ namespace: target.namespace, name: metadata?.name ?? '' }))
  if (hasOwnEntry || (isNamespace && present !== fullName(target))) return {}
  return { [REVOKED]: entries?.has(keyOf(everyAccount)) ? fullName(everyAccount) : null }
}

/** Marks the accounts that the target stands for, and gives them. */
async function markAccounts(order: Order, entries: Revocations | undefined): Promise<V1ServiceAccount[]> {
  const { api, target, action, warnings } = order
  const { namespace } = target
  // The entry holds without the marks, which a tenant can keep off by filling up its annotations.
  const doWithout = (error: unknown): undefined => {
    if (action !== 'revoke' || !entries || !isRevoked(target, entries)) throw error
    return warnings.of('kubelets may go on using a cached registry login')(error)
  }
  const mark = async (account: V1ServiceAccount): Promise<V1ServiceAccount[]> => {
    const named = { namespace, name: account.metadata?.name ?? '' }
    const reply = await api.request<V1ServiceAccount>(accountPath(named), {
      method: 'PATCH',
      contentType: 'application/merge-patch+json',
      body: { metadata: { annotations: marksFor(order, account, entries) } },
    })
    if (reply.ok || reply.status === 404) return reply.ok ? [reply.body] : []
    doWithout(refusalOf(`annotate the ServiceAccount ${fullName(named)}`, reply))
    return [account]
  }
  if (target.name !== EVERY_ACCOUNT) {
    // An owner needs no right but to patch it.
    const reply = await api.request<V1ServiceAccount>(accountPath(target))
    return mark(reply.ok ? reply.body : { metadata: target })
  }
  const accounts = await listAll<V1ServiceAccount>(api, corePath('serviceaccounts', namespace)).catch(
    doWithout,
  )
  return (await pLimit(PATCHES_AT_ONCE).map(accounts ?? [], mark)).flat()
}

/** `given` names the ConfigMap, for where the installed daemons cannot be asked for it. */
export async function revoke(
  api: KubeApi,
  clock: Clock,
  target: Named,
  action: RevokeAction,
  given?: Named,
): Promise<RevokeReport> {
  const now = clock.wall()
  const warnings = new Warnings()
  const order = { api, target, action, at: new Date(now).toISOString(), warnings }
  if (action !== 'undo') await checkExists(api, target)
  const { installed, entries, changed } = await changeEntry(order, given)
  const accounts = await markAccounts(order, entries)

  const isNamespace = target.name === EVERY_ACCOUNT
  const byAdministrator = entries && isRevoked(target, entries)
  if (!isNamespace && accounts.length === 0 && !byAdministrator && !changed) throw noAccount(target)
  const stopped = accounts.flatMap(({ metadata: { name = '', annotations } = {} }) =>
    annotations?.[REVOKED] || entries?.has(keyOf({ ...target, name })) ? name : [],
  )
  const revoked = byAdministrator || (!isNamespace && stopped.length > 0)
  const report = { serviceAccount: fullName(target), revoked, byAdministrator, warnings: warnings.texts }
  if (action === 'undo') {
    if (isNamespace && stopped.length > 0)
      warnings.texts.push(`these accounts stay revoked, each by its own name: ${someOf(stopped)}`)
    return { ...report, atGoogle: [], complete: warnings.complete && !revoked }
  }

  if (action === 'revoke') {
    if (installed && !watchedRevocations(installed.installation))
      warnings.texts.push(
        "these daemons know only the annotation, which an account's owner can remove; upgrade podmint",
      )
    const names = await federatedPods(api, target).catch(warnings.of('its pods could not be listed'))
    if (names?.length)
      warnings.texts.push(`these pods federate without podmint, and still get tokens: ${someOf(names)}`)
  }
  return {
    ...report,
    tokensValidUntil: new Date(now + TOKEN_LIFETIME_MS).toISOString().replace(/\.\d+/, ''),
    atGoogle:
      action === 'revoke' && installed?.mode === 'google' ? stepsAtGoogle(installed, target, accounts) : [],
    complete: warnings.complete,
  }
}
