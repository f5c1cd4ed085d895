import { isGoogleAccount } from '../../../base/kube/annotations.ts'
import { type Citation, type DeclaredResource, blame, faultAt } from './model.ts'
import {
  accountEmailOf,
  containersOf,
  isContainer,
  isFolderOrOrganization,
  isInBucket,
  isProjectName,
  isUnresolvedName,
  parseResourceName,
} from './resource-names.ts'
import type { Truth } from './truth.ts'

/** A resource that a source lists. */
export interface ListedResource {
  /** With its project's ID, not its number. */
  readonly name: string
  /** Undefined if no source gives any. */
  tags: Readonly<Record<string, string>> | undefined
  parent: ListedResource | undefined
  /** Those above it as an export lists them, nearest first. */
  ancestors: readonly ListedResource[]
  unusable: string | undefined
  /** Whether a plan marks a part of its name as secret. */
  sensitive?: boolean | undefined
}

export interface LocatedResource {
  readonly name: string
  /** The listed resources whose policies apply, nearest first. */
  readonly lineage: readonly string[]
  /** All that it is known to lie in, listed or not, and itself. */
  readonly within: readonly string[]
  /** Undefined if no source gives any for it, or for what it lies in. */
  readonly tags: ReadonlyMap<string, string> | undefined
}

// Google nests folders ten deep.
const MAX_DEPTH = 32

const UNPLACED = 'no source says whether the resource lies in this project, folder or organization'

/** A service account is one resource under whichever project it is named. */
const keyOf = (name: string): string => accountEmailOf(name) ?? name

/** The tree of resources. It also places those that are not listed, as far as their names allow. */
export class Hierarchy {
  readonly #listed = new Map<string, ListedResource>()
  readonly #idOfNumber = new Map<string, string>()
  readonly #numberOfId = new Map<string, string>()
  /** The last part of the name of each resource that has a unique ID. */
  readonly #nameOfId = new Map<string, string>()

  constructor(
    declared: readonly DeclaredResource[],
    own: { readonly projectId: string; readonly projectNumber: string | undefined },
  ) {
    if (own.projectNumber !== undefined) this.#number(own.projectId, own.projectNumber)
    for (const entry of declared) {
      const { name, number, uniqueId, from } = entry
      if (uniqueId !== undefined) this.#nameOfId.set(uniqueId, name.slice(name.lastIndexOf('/') + 1))
      if (number === undefined) continue
      if (!isProjectName(name)) throw faultAt(from.at('number'), 'only a project has a number')
      blameEntry(entry, 'number', () => this.#number(name.slice('projects/'.length), number))
    }
    const listed = declared.map((entry) => ({ entry, resource: this.#list(entry) }))
    // The project of the flags exists even if no source says anything of it.
    this.#ensure(`projects/${own.projectId}`)

    for (const resource of this.#listed.values()) resource.parent = this.#nearestContainer(resource.name)
    this.#place(listed)
    for (const { entry, resource } of listed) {
      if (parentsOf(resource).length > MAX_DEPTH)
        throw faultAt(entry.from.at('parent'), `the parents form a circle, or are more than ${MAX_DEPTH}`)
    }
  }

  get resources(): Iterable<ListedResource> {
    return this.#listed.values()
  }

  /** Takes a name as `nameOf` gives it. */
  find(name: string): ListedResource | undefined {
    return this.#listed.get(keyOf(name))
  }

  numberOf(project: string): string | undefined {
    return /^\d+$/.test(project) ? project : this.#numberOfId.get(project)
  }

  /** The one spelling of a name: relative, with its project's ID and an account's email. */
  nameOf(text: string): string {
    const name = this.spell(isUnresolvedName(text) ? text : parseResourceName(text))
    return this.find(name)?.name ?? name
  }

  /** Takes a relative name, which may be only partly known. `bucketProject` places a bucket that no source does. */
  locate(text: string, bucketProject?: string): LocatedResource {
    const name = this.spell(text)
    const parents = parentsOf(this.find(name) ?? this.#nearestContainer(name))
    if (bucketProject && isInBucket(name) && !parents.some((parent) => isProjectName(parent.name)))
      parents.push(...parentsOf(this.find(this.spell(bucketProject))))
    const above = new Set(parents)
    for (const { parent, ancestors } of above)
      for (const one of [...ancestors, ...(parent ? [parent] : [])]) above.add(one)
    const listed = [...above]
    const given = listed.toReversed().flatMap((resource) => Object.entries(resource.tags ?? {}))
    const tags = listed.some((resource) => resource.tags) ? new Map(given) : undefined
    const lineage = listed.map(({ name }) => name)
    const within = [...new Set([name, ...containersOf(name), ...lineage])]
    return { name, lineage, within, tags }
  }

  /** Whether a policy on `outer` applies to `inner`. */
  covers(outer: string, { within }: LocatedResource): Truth {
    if (within.includes(outer) && !isUnresolvedName(outer)) return true
    const alike = within.find((name) => this.couldBeSame(outer, name))
    if (alike !== undefined)
      return isUnresolvedName(outer + alike)
        ? 'the sources do not show its resource'
        : "no source says which project has this number; give --project-number, or a project's number in a policy file"
    if (!isContainer(outer) || within.some((name) => name.startsWith('organizations/'))) return false
    // A bucket's name holds no project, and Terraform seldom says which folder a project is in.
    const lacksProject = !within.some(isContainer)
    return (lacksProject || isFolderOrOrganization(outer)) && UNPLACED
  }

  /** Whether two names could be of one resource, given the parts that are not known. */
  couldBeSame(one: string, other: string): boolean {
    const [ours, theirs] = [one.split('/'), other.split('/')]
    // Every number that a source pairs with an ID has been spelt as that ID.
    const couldBeNumberOf = (number: string, id: string): boolean =>
      number === '-' || (/^\d+$/.test(number) && /^[a-z]/.test(id) && !this.#numberOfId.has(id))
    return (
      ours.length === theirs.length &&
      ours.every((part, at) => {
        const its = theirs[at] as string
        if (part === its || part === '*' || its === '*') return true
        return (
          at === 1 && ours[0] === 'projects' && (couldBeNumberOf(part, its) || couldBeNumberOf(its, part))
        )
      })
    )
  }

  /** What a plan says of a resource outranks other sources, which show it as it was. */
  #place(listed: readonly { entry: DeclaredResource; resource: ListedResource }[]): void {
    const inPlan = <K extends keyof DeclaredResource>(fact: K): Map<ListedResource, DeclaredResource[K]> =>
      new Map(
        listed.flatMap(({ entry, resource }) =>
          entry.planned && entry[fact] !== undefined ? [[resource, entry[fact]]] : [],
        ),
      )
    const [parents, states] = [inPlan('parent'), inPlan('unusable')]
    for (const { entry, resource } of listed) {
      const { parent, ancestors, unusable, planned, handWritten } = entry
      if (unusable && (planned || !states.has(resource))) resource.unusable ??= unusable
      if (parent && (planned || !parents.has(resource) || (handWritten && parents.get(resource) === null)))
        blameEntry(entry, 'parent', () => this.#setParent(resource, parent))
      if (ancestors !== undefined)
        resource.ancestors = ancestors.map((name) => this.#ensure(this.nameOf(name)))
    }
    // What a plan moves no longer lies in what an export lists above it.
    for (const resource of this.#listed.values()) {
      const chain = [resource, ...resource.ancestors]
      const moved = chain.findIndex((one, at) => parents.has(one) && one.parent !== chain[at + 1])
      if (moved >= 0) resource.ancestors = resource.ancestors.slice(0, moved)
    }
  }

  #number(id: string, number: string): void {
    if ((this.#numberOfId.get(id) ?? number) !== number || (this.#idOfNumber.get(number) ?? id) !== id)
      throw new Error(
        `the number ${number} disagrees with another project, or with --project-id and --project-number`,
      )
    this.#numberOfId.set(id, number)
    this.#idOfNumber.set(number, id)
  }

  /** As `nameOf`, for a relative name that need not be a resource's. */
  spell(name: string): string {
    if (isInBucket(name)) return name
    return name
      .replace(
        /^projects\/-(?=\/serviceAccounts\/(?:(\d+)-compute@developer|([a-z0-9-]+)@appspot)\.)/,
        'projects/$1$2',
      )
      .replace(/(?<=^projects\/)\d+(?=\/|$)/, (number) => this.#idOfNumber.get(number) ?? number)
      .replace(
        /(?<=^projects\/[^/]+\/(?:serviceAccounts|managedZones)\/)\d+$/,
        (id) => this.#nameOfId.get(id) ?? id,
      )
      .replace(
        /^projects\/-(?=\/serviceAccounts\/[^/@]+@([a-z0-9-]+)\.iam\.gserviceaccount\.com(?:\/|$))/,
        'projects/$1',
      )
  }

  #ensure(name: string): ListedResource {
    const resource = this.find(name) ?? {
      name,
      tags: undefined,
      parent: undefined,
      ancestors: [],
      unusable: undefined,
    }
    this.#listed.set(keyOf(name), resource)
    return resource
  }

  #list({ name: text, tags, sensitive, from }: DeclaredResource): ListedResource {
    const name = blame(from.at('name'), '', () => this.spell(parseResourceName(text)))
    checkAccountName(name, from)
    const resource = this.#ensure(name)
    resource.sensitive ||= sensitive
    if (tags) resource.tags = { ...resource.tags, ...tags }
    return resource
  }

  #nearestContainer(name: string): ListedResource | undefined {
    return containersOf(name)
      .map((container) => this.find(container))
      .find(Boolean)
  }

  #setParent(resource: ListedResource, text: string): void {
    const { name } = resource
    const parentName = this.spell(parseResourceName(text))
    const parent = this.find(parentName)
    if (parent === undefined) throw new Error(`the parent ${parentName} is not listed under "resources"`)
    const containers = containersOf(name)
    if (containers.includes(parentName)) return
    const suits = isProjectName(name) || name.startsWith('folders/') ? isFolderOrOrganization : isProjectName
    if (containers.length > 0 || name.startsWith('organizations/') || !suits(parentName))
      throw new Error(`${name} cannot lie in ${parentName}`)
    if ((resource.parent ?? parent) !== parent)
      throw new Error(`another source puts ${name} in ${resource.parent?.name}, not ${parentName}`)
    resource.parent = parent
  }
}

/** Blames a part of the entry for what `work` throws, without the names if they are secret. */
function blameEntry({ from, sensitive }: DeclaredResource, key: string, work: () => void): void {
  try {
    blame(from.at(key), '', work)
  } catch (error) {
    throw sensitive ? faultAt(from, `its ${key} disagrees with another source, or with the flags`) : error
  }
}

function checkAccountName(name: string, from: Citation): void {
  const email = accountEmailOf(name)
  if (email === undefined || isGoogleAccount(email)) return
  throw faultAt(
    from.at('name'),
    'expected an address such as NAME@PROJECT.iam.gserviceaccount.com after serviceAccounts/',
  )
}

/** The resource and its parents. Stops just past the deepest allowed, so that a circle shows. */
function parentsOf(start: ListedResource | undefined): ListedResource[] {
  const parents = []
  for (let next = start; next !== undefined && parents.length <= MAX_DEPTH; next = next.parent)
    parents.push(next)
  return parents
}
