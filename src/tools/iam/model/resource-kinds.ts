// The kinds of resource whose policies podmint can read from Terraform and Config Connector, and write a fix for.

export interface ResourceKind {
  /** The type in Terraform. Its bindings are this with `_iam_member`, `_iam_binding` or `_iam_policy`. */
  readonly terraform: string
  /** The resource's name. In braces are the arguments by which Terraform's bindings point at it. */
  readonly pattern: string
  /** The argument of the resource itself that gives the last part of its name. `name` by default. */
  readonly nameArgument?: string
  /** The command group that has `add-iam-policy-binding`. */
  readonly gcloud?: string
  readonly configConnector?: string
}

const IN_PROJECT = 'projects/{project}'
const IN_LOCATION = `${IN_PROJECT}/locations/{location}`

// Of two kinds with one pattern, a fix is written for the first.
// prettier-ignore
export const RESOURCE_KINDS: readonly ResourceKind[] = [
  { terraform: 'google_organization', pattern: 'organizations/{org_id}', gcloud: 'organizations', configConnector: 'Organization' },
  { terraform: 'google_folder', pattern: 'folders/{folder}', gcloud: 'resource-manager folders', configConnector: 'Folder' },
  { terraform: 'google_project', pattern: IN_PROJECT, nameArgument: 'project_id', gcloud: 'projects', configConnector: 'Project' },
  { terraform: 'google_storage_bucket', pattern: 'projects/_/buckets/{bucket}', gcloud: 'storage buckets', configConnector: 'StorageBucket' },
  { terraform: 'google_storage_managed_folder', pattern: 'projects/_/buckets/{bucket}/managedFolders/{managed_folder}', gcloud: 'storage managed-folders' },
  { terraform: 'google_service_account', pattern: `${IN_PROJECT}/serviceAccounts/{service_account_id}`, nameArgument: 'email', gcloud: 'iam service-accounts', configConnector: 'IAMServiceAccount' },
  { terraform: 'google_pubsub_topic', pattern: `${IN_PROJECT}/topics/{topic}`, gcloud: 'pubsub topics', configConnector: 'PubSubTopic' },
  { terraform: 'google_pubsub_subscription', pattern: `${IN_PROJECT}/subscriptions/{subscription}`, gcloud: 'pubsub subscriptions', configConnector: 'PubSubSubscription' },
  { terraform: 'google_pubsub_schema', pattern: `${IN_PROJECT}/schemas/{schema}` },
  { terraform: 'google_secret_manager_secret', pattern: `${IN_PROJECT}/secrets/{secret_id}`, nameArgument: 'secret_id', gcloud: 'secrets', configConnector: 'SecretManagerSecret' },
  { terraform: 'google_secret_manager_regional_secret', pattern: `${IN_LOCATION}/secrets/{secret_id}`, nameArgument: 'secret_id' },
  { terraform: 'google_bigquery_dataset', pattern: `${IN_PROJECT}/datasets/{dataset_id}`, nameArgument: 'dataset_id', configConnector: 'BigQueryDataset' },
  { terraform: 'google_bigquery_table', pattern: `${IN_PROJECT}/datasets/{dataset_id}/tables/{table_id}`, nameArgument: 'table_id', configConnector: 'BigQueryTable' },
  { terraform: 'google_artifact_registry_repository', pattern: `${IN_LOCATION}/repositories/{repository}`, nameArgument: 'repository_id', gcloud: 'artifacts repositories', configConnector: 'ArtifactRegistryRepository' },
  { terraform: 'google_kms_key_ring', pattern: `${IN_LOCATION}/keyRings/{key_ring_id}`, gcloud: 'kms keyrings', configConnector: 'KMSKeyRing' },
  { terraform: 'google_kms_crypto_key', pattern: `${IN_LOCATION}/keyRings/{key_ring}/cryptoKeys/{crypto_key_id}`, gcloud: 'kms keys', configConnector: 'KMSCryptoKey' },
  { terraform: 'google_spanner_instance', pattern: `${IN_PROJECT}/instances/{instance}`, gcloud: 'spanner instances', configConnector: 'SpannerInstance' },
  { terraform: 'google_spanner_database', pattern: `${IN_PROJECT}/instances/{instance}/databases/{database}`, gcloud: 'spanner databases', configConnector: 'SpannerDatabase' },
  { terraform: 'google_bigtable_instance', pattern: `${IN_PROJECT}/instances/{instance}`, gcloud: 'bigtable instances', configConnector: 'BigtableInstance' },
  { terraform: 'google_bigtable_table', pattern: `${IN_PROJECT}/instances/{instance_name}/tables/{table}`, gcloud: 'bigtable tables', configConnector: 'BigtableTable' },
  { terraform: 'google_cloud_run_v2_service', pattern: `${IN_LOCATION}/services/{name}`, gcloud: 'run services', configConnector: 'RunService' },
  { terraform: 'google_cloud_run_service', pattern: `${IN_LOCATION}/services/{service}` },
  { terraform: 'google_cloud_run_v2_job', pattern: `${IN_LOCATION}/jobs/{name}`, gcloud: 'run jobs', configConnector: 'RunJob' },
  { terraform: 'google_cloud_tasks_queue', pattern: `${IN_LOCATION}/queues/{name}`, gcloud: 'tasks queues' },
  { terraform: 'google_dns_managed_zone', pattern: `${IN_PROJECT}/managedZones/{managed_zone}`, configConnector: 'DNSManagedZone' },
]

/** Spanner, Bigtable and Cloud SQL all call theirs `instances/NAME`. This tells them apart by a type, a kind or a host. */
export const instanceServiceOf = (type: string): string | undefined =>
  /spanner|bigtable/.exec(type.toLowerCase())?.[0]

/** The argument names in a pattern, in order. */
export const argumentsOf = (pattern: string): string[] => Array.from(pattern.matchAll(/(?<=\{)\w+/g), String)

/** The argument that gives the last part of the name. */
export const lastArgumentOf = (pattern: string): string => argumentsOf(pattern).at(-1) ?? ''

/** The name of a resource of which only the kind is known. */
export const shapeOf = (pattern: string): string => pattern.replace(/\{\w+\}/g, '*')

/** The arguments of Terraform's bindings that take a resource's whole name, and not its last part. */
export const FULL_NAME_ARGUMENTS = ['service_account_id', 'key_ring_id', 'crypto_key_id', 'folder']

const FORMS = RESOURCE_KINDS.map((kind) => ({
  kind,
  form: new RegExp(
    `^${kind.pattern.replace(/\{(\w+)\}/g, (_, key) => `(?<${key}>${key === 'managed_folder' ? '.+' : '[^/]+'})`)}$`,
  ),
}))

/** The kinds that a name could be of, each with the values of its arguments. */
export const kindsOf = (name: string): { kind: ResourceKind; values: Record<string, string> }[] =>
  FORMS.flatMap(({ kind, form }) => {
    const values = form.exec(name)?.groups
    return values ? [{ kind, values }] : []
  })
