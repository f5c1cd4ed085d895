// What a source of IAM says, whatever its format. Readers fill it in, and `assemble` makes a world of it.
import { Failure, messageOf, quotable } from '../../../base/core/failure.ts'
import type { IssuerKeys } from '../../../base/core/tokens.ts'
import type { Named } from '../../../base/core/workload.ts'
import type { Truth } from './truth.ts'

/** Where something came from: a file and line, or a Terraform address. */
export interface Citation {
  readonly where: string
  /** A part of it, if the source can point more closely. */
  at(...keys: readonly PropertyKey[]): Citation
}

export function cite(where: string): Citation {
  const citation = { where, at: () => citation }
  return citation
}

export const faultAt = (from: Citation, message: string): Failure =>
  new Failure('invalid', `${from.where}: ${quotable(message)}`)

/** Puts the citation, and `prefix`, before whatever `work` throws. */
export function blame<T>(from: Citation, prefix: string, work: () => T): T {
  try {
    return work()
  } catch (error) {
    throw faultAt(from, prefix + messageOf(error))
  }
}

/** A member or condition that Google is sure to reject, as against one that podmint merely cannot read. */
export class Rejected extends Error {}

export interface DeclaredResource {
  readonly name: string
  /** Null if a plan puts it in one that the plan does not show. */
  readonly parent?: string | null | undefined
  /** Folders and the organization above it, nearest first, for sources that do not say which is its parent. */
  readonly ancestors?: readonly string[] | undefined
  /** A project's number. */
  readonly number?: string | undefined
  /** The unique ID of a service account or a DNS zone, by which an export names it. */
  readonly uniqueId?: string | undefined
  readonly tags?: Readonly<Record<string, string>> | null | undefined
  /**
   * Why it is of no use: it is disabled, or about to be deleted. A service account then gets no tokens.
   * False if its source says that it is enabled.
   */
  readonly unusable?: string | false | undefined
  /** Whether a bucket has uniform bucket-level access, if its source tells. */
  readonly uniformAccess?: Truth | undefined
  /** Whether a bucket has public access prevention enforced, if its source tells. */
  readonly isNeverPublic?: boolean | undefined
  /** Whether its source shows its whole policy, so that nothing need be presumed of it. */
  readonly showsPolicy?: boolean | undefined
  /** Whether this is what a plan makes of it, which outranks what other sources say. */
  readonly planned?: boolean | undefined
  /** Whether a policy file lists it. That settles a parent which a plan does not show. */
  readonly handWritten?: boolean | undefined
  /** Whether its source marks a part of its name as secret. */
  readonly sensitive?: boolean | undefined
  readonly from: Citation
}

export interface ConditionText {
  readonly title?: string | null | undefined
  readonly expression: string
}

// What stands in a binding for a part that its source does not know.
export const UNRESOLVED = {
  role: '(unresolved role)',
  condition: '(unresolved condition)',
  member: '(unresolved member)',
  googleAccount: '(unresolved Google service account)',
  /** No workload can act as one. */
  agent: "(one of Google's own agents)",
  poolMember: (pool: string): string => `(unresolved member of the pool ${pool})`,
  /** A resource of a kind that podmint cannot name. Other unknown resources are names with `*` in them. */
  otherResource: '(a kind of resource that podmint does not know)',
} as const

/** Whether a role, a member or a condition is such a stand-in, and so may be anything. */
export const isUnresolvedPart = (part: string | undefined): boolean =>
  part?.startsWith('(unresolved') ?? false

/** In place of an `original` that the source does not show either, as a plan does not show an expression. */
export const HIDDEN = Symbol('hidden')

export interface DeclaredBinding {
  readonly resource: string
  /** Whose resource it is, where several services have one of that name. */
  readonly service?: string | undefined
  readonly role: string
  readonly members: readonly string[]
  readonly condition?: ConditionText | undefined
  /**
   * Whether a person wrote it and nothing has checked it since. Then what podmint cannot read is a typo, and
   * refuses the file. Otherwise it may be a form that podmint lacks, and affects only the answers that depend on it.
   */
  readonly handWritten: boolean
  /** Why it may or may not apply. */
  readonly doubt?: string | undefined
  /** What a Terraform plan or Config Connector will do with it. Google has not yet seen one that is `written`. */
  readonly planned?: 'written' | 'kept' | 'deleted' | undefined
  /** Google once added it to the resource. It is dropped if any source shows the resource's policy as it is now. */
  readonly presumed?: boolean | undefined
  /** The resources and roles whose names were taken for it from references, as its plan does not show the value. */
  readonly followed?: readonly string[] | undefined
  /** What its source holds for the parts that podmint cannot resolve, or `HIDDEN`. It is compared, and never shown. */
  readonly original?: unknown
  /** Whether its source marks a part as secret. Then none of it is ever shown. */
  readonly sensitive?: boolean | undefined
  readonly from: Citation
}

/** Something in a plan that takes away the bindings that it matches, except those that it declares itself. */
export interface Removal extends Pick<DeclaredBinding, 'followed' | 'service'> {
  /**
   * `owns` removes them at every apply, and `deletes` once. `recreates` spares those that the plan writes anew.
   * `owned` is `owns` in a state: it has removed what was there, and says nothing of what other sources add.
   */
  readonly how: 'owns' | 'owned' | 'deletes' | 'recreates'
  /** A part that is left out matches any. */
  readonly resource?: string | undefined
  readonly role?: string | undefined
  readonly member?: string | undefined
  /** It matches only bindings that a plan writes, as on a new resource; or only those that no plan has. */
  readonly only?: 'written' | 'unplanned' | undefined
  /** Null matches only bindings without a condition. */
  readonly condition?: ConditionText | null | undefined
  readonly doubt?: string | undefined
  readonly from: Citation
}

/** A rule of a deny policy, with its members spelt as in allow policies. Permissions may hold `*`. */
export interface DeclaredDenial extends Pick<
  DeclaredBinding,
  'condition' | 'handWritten' | 'doubt' | 'planned' | 'original'
> {
  /** Undefined if it applies everywhere. */
  readonly resource: string | undefined
  readonly members: readonly string[]
  readonly exceptMembers: readonly string[]
  readonly permissions: readonly string[]
  readonly exceptPermissions: readonly string[]
  /** A principal that is not spelt as deny policies spell theirs. */
  readonly misspelt?: string | undefined
  readonly sensitive?: boolean | undefined
  readonly from: Citation
}

/** A group's membership, a resource's tag, or a parent that has no known name. podmint does not read it, but notices when it changes. */
export interface Unread extends Pick<DeclaredBinding, 'original' | 'planned'> {
  readonly kind: 'membership' | 'tag' | 'parent'
  /** The full name of the resource that a tag is on, if its source tells. */
  readonly on?: string | undefined
}

/** What a plan does to some such thing. A policy file's `groups` or `tags` may then be out of date. */
export type UnreadChange = `${Unread['kind']} ${NonNullable<Unread['planned']>}`

/** The annotations that a plan gives a ServiceAccount. Undefined if it does not show them. */
export interface DeclaredLink {
  readonly account: Named
  readonly annotations: Readonly<Record<string, string>> | undefined
  /** Whether it only adds annotations to a ServiceAccount that something else makes. */
  readonly isPatch: boolean
  readonly from: Citation
}

export interface DeclaredRole {
  readonly name: string
  /** Undefined if a plan sets them and does not show them. */
  readonly permissions: readonly string[] | undefined
  /** A plan's definition replaces that of any other source. */
  readonly planned?: boolean
  /** Whether a plan marks its permissions as secret. Then no binding of it is shown. */
  readonly sensitive?: boolean
  readonly from: Citation
}

/** Where the keys that sign a provider's tokens are found. Only the offline side ever reads them. */
export type KeySource =
  | { readonly from: 'own-cluster' }
  | { readonly from: 'discovery'; readonly issuer: string }
  | { readonly from: 'key-set'; readonly issuer: string; read(): IssuerKeys['jwks'] }

export interface MappingText {
  readonly attributeMapping: Readonly<Record<string, string>>
  readonly attributeCondition?: string | undefined
}

export type DeclaredProvider = {
  readonly keys: KeySource
  readonly disabled?: boolean | undefined
  readonly from: Citation
} & (
  | { readonly cluster: string }
  | ({ readonly id: string; readonly allowedAudiences?: readonly string[] | undefined } & MappingText)
)

export interface DeclaredPool {
  readonly id: string
  /** An ID or a number. That of the flags if none is given. */
  readonly project: string | undefined
  readonly disabled?: boolean | undefined
  /** A plan's form of a pool or a provider replaces that of any other source. */
  readonly planned?: boolean | undefined
  readonly providers: readonly DeclaredProvider[]
  readonly from: Citation
}

export type SourceFormat = 'policy-file' | 'terraform' | 'assets' | 'config-connector'

/** All that one source says. */
export class Declarations {
  readonly resources: DeclaredResource[] = []
  readonly bindings: DeclaredBinding[] = []
  readonly removals: Removal[] = []
  /** By the name of their deny policy, so that a plan's form of one replaces any other. */
  readonly denials = new Map<string, DeclaredDenial[]>()
  readonly links: DeclaredLink[] = []
  /** The service accounts in each group, by the group's address. */
  readonly groups = new Map<string, readonly string[]>()
  /** Pools and providers that are left out, as their source does not show enough of them. */
  readonly unreadPools: Citation[] = []
  readonly unread: Unread[] = []
  readonly roles: DeclaredRole[] = []
  readonly pools: DeclaredPool[] = []
  /** What a plan imports. It was there before the plan, though in no earlier state. */
  imported: Declarations | undefined
  readonly warnings: string[] = []
  readonly format: SourceFormat

  constructor(format: SourceFormat) {
    this.format = format
  }
}
