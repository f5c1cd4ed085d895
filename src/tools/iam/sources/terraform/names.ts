// Works out the names that a plan shows as "known after apply", where the plan holds enough to be sure.
import { HIDDEN, UNRESOLVED } from '../../model/model.ts'
import {
  RESOURCE_KINDS,
  type ResourceKind,
  argumentsOf,
  lastArgumentOf,
  shapeOf,
} from '../../model/resource-kinds.ts'
import { type Instance, type TerraformOutput, dig, isMarked } from './instances.ts'
import { type Origins, originsOf } from './references.ts'
import { NOT_SHOWN, type Provenance, textIn } from '../google-objects.ts'

const KINDS = new Map(RESOURCE_KINDS.map((kind) => [kind.terraform, kind]))
export const kindOfType = (type: string): ResourceKind | undefined => KINDS.get(type)

const isAccount = ({ type }: Instance): boolean => type === 'google_service_account'
export const isCustomRole = ({ type }: Instance): boolean =>
  /^google_(?:project|organization)_iam_custom_role$/.test(type)
export const isPool = ({ type }: Instance): boolean => type === 'google_iam_workload_identity_pool'
// These give the addresses of Google's own agents, which no workload can act as.
const isAgent = ({ type }: Instance): boolean =>
  /^google_(?:project_service_identity|logging_\w+_sink|bigquery_connection|sql_database_instance|storage(?:_transfer)?_project_service_account|bigquery_default_service_account)$/.test(
    type,
  )

const hasShape = (type: string, pattern: string): boolean =>
  shapeOf(kindOfType(type)?.pattern ?? '') === shapeOf(pattern)
// A chain of resources that name each other is a few long, unless the file was made up.
const MAX_DEPTH = 16

export class Names {
  /** Set once a value that Terraform marks as sensitive has been read. */
  sawSensitive = false
  /** The names that have been taken from references. */
  followed: string[] = []
  readonly #output: TerraformOutput
  /** For each provider configuration, the instances that show its default project, by that project. */
  readonly #showsProject = new Map<string, Map<string, Instance>>()
  #depth = 0

  constructor(output: TerraformOutput) {
    this.#output = output
    for (const instance of output.instances) {
      const { config, values, planned, type, providerKey } = instance
      const takesDefault =
        config !== undefined && !('project' in config.expressions) && !type.includes('_iam_')
      // Other resources are replaced if the default changes, but a bucket stays where it is.
      const mayBeElsewhere = type === 'google_storage_bucket' && !instance.startsOrEnds
      if (
        planned &&
        planned !== 'deleted' &&
        takesDefault &&
        !mayBeElsewhere &&
        typeof values.project === 'string'
      ) {
        const shown = this.#showsProject.get(providerKey) ?? new Map<string, Instance>()
        this.#showsProject.set(providerKey, shown.set(values.project, instance))
      }
    }
  }

  get mayAwaitMembers(): boolean {
    return this.#output.mayAwaitMembers
  }

  /** Forgets what was seen of the last instance. */
  startAnew(): void {
    this.sawSensitive = false
    this.followed = []
  }

  /** Call it after reading the instance's values, which may turn out to be sensitive. */
  provenanceOf({ planned, values, unknown, config, from }: Instance): Provenance {
    // A plan does not hold the text of an expression, so two unknown values may look alike and still differ.
    // It leaves dynamic blocks out too.
    const given = [...Object.keys(config?.expressions ?? {}), 'condition', 'rules', 'access']
    const isHidden = given.some((attribute) => isMarked(unknown, attribute))
    // Each member and role is compared by itself, and Google changes an etag with any other binding of the policy.
    const original = isHidden
      ? HIDDEN
      : { ...values, members: undefined, policy_data: undefined, etag: undefined }
    return { planned, original, handWritten: false, sensitive: this.sawSensitive, from }
  }

  /** An attribute, with `NOT_SHOWN` for each part that is known only after apply. */
  shown(instance: Instance, attribute: string): unknown {
    this.sawSensitive ||= isMarked(instance.sensitive, attribute)
    return withUnknowns(instance.values[attribute], dig(instance.unknown, attribute))
  }

  text(instance: Instance, attribute: string): string | undefined {
    return textIn(this.shown(instance, attribute))
  }

  origins(
    instance: Instance,
    attribute: string,
    wanted: (origin: Instance) => boolean,
    whole = true,
  ): Origins {
    return originsOf(instance, instance.config?.expressions[attribute], wanted, whole)
  }

  /** An ID or a number. */
  projectOf(instance: Instance): string | undefined {
    const attribute = instance.type === 'google_project' ? 'project_id' : 'project'
    const known = this.text(instance, attribute)?.replace(/^projects\//, '')
    if (known !== undefined || instance.config?.expressions[attribute] !== undefined) return known
    // `var.project` and `"${var.project}-prod"` look alike in a plan, and the environment does not show at all.
    const [witness, other] = this.#showsProject.get(instance.providerKey)?.values() ?? []
    return witness && !other ? this.text(witness, 'project') : this.#providerConstant(instance, 'project')
  }

  /** The names that the resource of a binding may have: one as a rule, and with `*` for each part that is not known. */
  targetsOf(binding: Instance, { pattern }: ResourceKind): string[] {
    return this.#fill(binding, pattern, lastArgumentOf(pattern))
  }

  /** Whether a binding can only be on a resource that the plan creates, whatever its name turns out to be. */
  isOnNew(binding: Instance, { pattern }: ResourceKind): boolean {
    const argument = lastArgumentOf(pattern)
    const isNew = ({ type, startsOrEnds }: Instance): boolean => startsOrEnds && hasShape(type, pattern)
    return isMarked(binding.unknown, argument) && this.origins(binding, argument, isNew) !== undefined
  }

  /** The name of a resource itself, with `*` for each part that is not known. */
  nameOf(instance: Instance, kind: ResourceKind): string {
    if (instance.type === 'google_project') return `projects/${this.projectOf(instance) ?? '*'}`
    if (isAccount(instance)) return accountName(this.emailOf(instance) ?? '*')
    const [name, other] = this.#fill(instance, kind.pattern, kind.nameArgument ?? 'name')
    return name !== undefined && other === undefined ? name : shapeOf(kind.pattern)
  }

  emailOf(account: Instance): string | undefined {
    const known = this.text(account, 'email')
    if (known !== undefined) return known
    const [id, project] = [this.text(account, 'account_id'), this.projectOf(account)]
    if (id?.includes('@')) return id.replace(/.*\//, '')
    if (id === undefined || project === undefined || /^\d+$/.test(project)) return undefined
    // The accounts of the project `example.com:app` end in `@app.example.com.iam.gserviceaccount.com`.
    return `${id}@${project.split(':').reverse().join('.')}.iam.gserviceaccount.com`
  }

  customRoleName(role: Instance): string | undefined {
    const inOrganization = role.type.includes('organization')
    const [id, owner] = [
      this.text(role, 'role_id'),
      inOrganization ? this.text(role, 'org_id') : this.projectOf(role),
    ]
    return id && owner && `${inOrganization ? 'organizations' : 'projects'}/${owner}/roles/${id}`
  }

  /** The role that an unknown `role` stands for. */
  roleFrom(instance: Instance, expression: unknown): string {
    const [role, other] = originsOf(instance, expression, isCustomRole) ?? []
    const name = role && !other ? this.customRoleName(role) : undefined
    if (name) this.followed.push(name)
    return name || UNRESOLVED.role
  }

  /** What an unknown `member` stands for. */
  memberOf(binding: Instance): string[] {
    // A member can be made of any kind of value, so all that it may come from must be of one kind.
    const from = (isWanted: (origin: Instance) => boolean, whole = false): Origins => {
      const origins = this.origins(binding, 'member', () => true, whole)
      return origins?.every(isWanted) ? origins : undefined
    }
    // Older providers leave a new account's email unknown. Any other unknown part of it is no email.
    const hasUnknownEmail = (origin: Instance): boolean =>
      isAccount(origin) && isMarked(origin.unknown, 'email')
    const readsUniqueId = JSON.stringify(binding.config?.expressions.member ?? '').includes('.unique_id')
    const [account, other] = (readsUniqueId ? undefined : from(hasUnknownEmail, true)) ?? []
    const email = account && !other ? this.emailOf(account) : undefined
    if (email !== undefined) return [`serviceAccount:${email}`]
    if (account !== undefined) return [UNRESOLVED.googleAccount]
    if (from(isAgent)) return [UNRESOLVED.agent]
    // The text around a pool's name says whom in the pool it selects, and a plan does not hold that text.
    const [pool, otherPool] = from(isPool) ?? []
    const id = pool && !otherPool ? this.text(pool, 'workload_identity_pool_id') : undefined
    return [id === undefined ? UNRESOLVED.member : UNRESOLVED.poolMember(id)]
  }

  /** Fills a pattern in from its end. `attribute` gives the last part, or the whole name. */
  #fill(instance: Instance, pattern: string, attribute: string): string[] {
    if (attribute === 'project') return [`projects/${this.projectOf(instance) ?? '*'}`]
    const stem = pattern.slice(0, pattern.lastIndexOf('{'))
    let last = this.text(instance, attribute)
    if (last === undefined && attribute === 'location' && instance.config?.expressions.location === undefined)
      last = this.text(instance, 'region') ?? this.#providerConstant(instance, 'region')
    if (last === undefined) {
      const names = this.#deeper(() =>
        this.origins(instance, attribute, ({ type }) => hasShape(type, pattern))?.map((origin) =>
          this.nameOf(origin, kindOfType(origin.type) as ResourceKind),
        ),
      )
      // No text can be added to an account's name and give another's.
      if (attribute !== 'service_account_id') this.followed.push(...(names ?? []))
      // An unknown value may be a whole name, so even the project may differ from this instance's.
      return names ?? [shapeOf(pattern)]
    }
    if (attribute === 'service_account_id')
      return [accountName(last.replace(/.*\//, ''), /^projects\/([^/]+)\//.exec(last)?.[1])]
    if (attribute === 'bucket') last = last.replace(/^(?:b\/|gs:\/\/)/, '')
    const isFolderPath = pattern.includes('/managedFolders/')
    const whole = isFolderPath
      ? undefined
      : /(?:^|\/)((?:projects|folders|organizations)\/.+)/.exec(last)?.[1]
    if (whole !== undefined) return [whole]

    // A shorter form has only the values, and may leave out the first: `LOCATION/RING/KEY`.
    const [own = '', ...outer] = isFolderPath ? [last.replace(/\/$/, '')] : last.split('/').reverse()
    let outerPattern = stem.slice(0, stem.lastIndexOf('}') + 1)
    let ending = stem.slice(outerPattern.length) + own
    for (const part of outer) {
      const rest = outerPattern.slice(0, Math.max(outerPattern.lastIndexOf('{'), 0))
      outerPattern = rest.slice(0, rest.lastIndexOf('}') + 1)
      ending = rest.slice(outerPattern.length) + part + ending
    }
    const outerAttribute = argumentsOf(outerPattern).at(-1)
    return outerAttribute === undefined
      ? [ending]
      : this.#fill(instance, outerPattern, outerAttribute).map((start) => start + ending)
  }

  #providerConstant({ providerKey }: Instance, argument: string): string | undefined {
    return textIn(dig(this.#output.providers[providerKey], 'expressions', argument, 'constant_value'))
  }

  #deeper<T>(work: () => T): T | undefined {
    try {
      return ++this.#depth > MAX_DEPTH ? undefined : work()
    } finally {
      this.#depth--
    }
  }
}

/** `mirror` has `true` for each unknown part, which the value itself lacks or has as null. */
function withUnknowns(value: unknown, mirror: unknown): unknown {
  if (mirror === true) return NOT_SHOWN
  if (typeof mirror !== 'object' || mirror === null || typeof value !== 'object' || value === null)
    return value
  if (Array.isArray(value)) return value.map((item, at) => withUnknowns(item, dig(mirror, at)))
  const keys = Object.keys({ ...value, ...mirror })
  return Object.fromEntries(keys.map((key) => [key, withUnknowns(dig(value, key), dig(mirror, key))]))
}

function accountName(email: string, project = '-'): string {
  // An account that is named by its unique ID could be any of the project's, for all that this source tells.
  return email.includes('@') ? `projects/${project}/serviceAccounts/${email}` : 'projects/*/serviceAccounts/*'
}
