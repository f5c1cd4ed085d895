// The ServiceAccounts that Terraform makes or annotates, and whom that links them to.
import { isDeepStrictEqual } from 'node:util'
import { Failure } from '../../../base/core/failure.ts'
import { type Link, type Named, fullName } from '../../../base/core/workload.ts'
import { readLink } from '../../../base/kube/annotations.ts'
import type { Declarations, DeclaredLink } from '../model/model.ts'

export interface FoundLink {
  /** Undefined if neither a manifest nor a plan shows the ServiceAccount's annotations. */
  readonly link: Link | Failure | undefined
  /** Why a plan may link it to another account. */
  readonly doubt?: string | undefined
}

/** Two resources that describe one ServiceAccount. If they disagree, its annotations are not known. */
function combined(earlier: DeclaredLink | undefined, link: DeclaredLink): DeclaredLink {
  if (earlier === undefined || link.annotations === undefined) return link
  if (earlier.annotations === undefined) return earlier
  const annotations = link.isPatch ? { ...earlier.annotations, ...link.annotations } : earlier.annotations
  const agree = isDeepStrictEqual(
    annotations,
    link.isPatch ? { ...link.annotations, ...earlier.annotations } : link.annotations,
  )
  return { ...link, annotations: agree ? annotations : undefined }
}

const isBare = ({ annotations }: DeclaredLink): boolean =>
  annotations !== undefined && Object.keys(annotations).length === 0

export class PlannedLinks {
  readonly #byName = new Map<string, DeclaredLink>()
  /** Those whose namespace or name a plan does not show. */
  readonly #unplaced: DeclaredLink[] = []

  constructor(sources: readonly Declarations[]) {
    const links = sources.flatMap((source) => source.links)
    for (const link of links.sort((one, other) => Number(one.isPatch) - Number(other.isPatch))) {
      const name = fullName(link.account)
      if (!name.includes('*')) this.#byName.set(name, combined(this.#byName.get(name), link))
      else if (!isBare(link)) this.#unplaced.push(link)
    }
  }

  get accounts(): Named[] {
    return Array.from(this.#byName.values(), ({ account }) => account)
  }

  has(account: Named): boolean {
    return this.#byName.has(fullName(account))
  }

  /** What the plans and the ServiceAccount's manifest say together. */
  linkOf(account: Named, inManifest: FoundLink['link']): FoundLink {
    const planned = this.#byName.get(fullName(account))
    const inPlan = planned?.annotations && readLink(account, planned.annotations)
    if (inManifest instanceof Failure) return { link: inManifest }
    if (inPlan instanceof Failure) return { link: inPlan }

    if (inManifest?.googleAccount !== undefined) {
      const agree = (inPlan?.googleAccount ?? inManifest.googleAccount) === inManifest.googleAccount
      return {
        link: inManifest,
        doubt: agree ? undefined : `${planned?.from.where} and its manifest disagree`,
      }
    }
    if (inPlan?.googleAccount !== undefined) return { link: inPlan }

    const mayBeIt = ({ account: { namespace, name } }: DeclaredLink): boolean =>
      [account.namespace, '*'].includes(namespace) && [account.name, '*'].includes(name)
    const unshown = planned && !planned.annotations ? planned : this.#unplaced.find(mayBeIt)
    return {
      link: planned && isBare(planned) ? (inManifest ?? inPlan) : (inPlan ?? inManifest),
      doubt: unshown && `${unshown.from.where} does not show enough; give -f a manifest that has the link`,
    }
  }
}
