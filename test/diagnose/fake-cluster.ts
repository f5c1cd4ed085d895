// An API server in memory, with label selectors and pages, and with podmint installed on some nodes.
import { Failure } from '../../src/base/core/failure.ts'

export const PROVIDER = 'projects/42/locations/global/workloadIdentityPools/pool/providers/kube'
export const ADDRESS = '192.0.2.254'
const ARGS = [
  `--provider=${PROVIDER}`,
  '--project-id=my-project',
  '--project-number=42',
  `--metadata-address=${ADDRESS}`,
]

export const labels = (component: string) => ({
  'app.kubernetes.io/name': 'podmint',
  'app.kubernetes.io/component': component,
})

export function daemon(
  node: string,
  { name = `podmint-${node}`, ready = true, args = [] as string[], status = {} } = {},
) {
  return {
    metadata: { namespace: 'podmint', name, labels: labels('daemon') },
    spec: {
      nodeName: node,
      hostNetwork: true,
      containers: [{ name: 'podmint', args: [...ARGS, ...args] }, { name: 'boot-guard' }],
    },
    status: { conditions: [{ type: 'Ready', status: ready ? 'True' : 'False' }], ...status },
  }
}

export const workload = (name: string, account: string, node = 'node1', namespace = 'app') => ({
  metadata: { namespace, name },
  spec: { nodeName: node, serviceAccountName: account, containers: [{ name: 'main' }] },
  status: { phase: 'Running' },
})

export const account = (name: string, annotations = {}, namespace = 'app') => ({
  metadata: { namespace, name, uid: `uid-${name}`, annotations },
})

export const denial = (pod: string, accountName: string, message: string, minute = 0, code?: string) => ({
  metadata: {
    namespace: 'app',
    annotations: { 'podmint/error': code },
    creationTimestamp: `2030-01-01T00:0${minute}:00Z`,
  },
  involvedObject: { name: pod },
  related: { name: accountName },
  source: { host: 'node1' },
  message,
})

function selected(object: any, query: URLSearchParams) {
  const wanted = query.get('labelSelector') ?? ''
  const [, key, choices] = /^(\S+) in \((.*)\)$/.exec(wanted) ?? []
  const has = (name: string, ...values: string[]) => values.includes(object.metadata.labels?.[name])
  const [, field, value] = /^spec\.(\w+)=(.*)/.exec(query.get('fieldSelector') ?? '') ?? []
  if (field && object.spec[field] !== value) return false
  if (key) return has(key, ...choices!.split(','))
  return wanted === '' || wanted.split(',').every((pair) => has(...(pair.split('=') as [string, string])))
}

export function fakeCluster(nodeCount = 2) {
  const nodes = Array.from({ length: nodeCount }, (_, index) => `node${index + 1}`)
  const policy = { name: 'podmint-tokens', labels: labels('admission') }
  const record = JSON.stringify({ provider: `//iam.googleapis.com/${PROVIDER}`, keyIds: ['one'] })
  const objects: Record<string, any[]> = {
    nodes: nodes.map((name) => ({ metadata: { name } })),
    pods: nodes.map((node) => daemon(node)),
    daemonsets: [
      {
        metadata: {
          namespace: 'podmint',
          name: 'podmint',
          labels: labels('daemon'),
          annotations: { 'podmint/admission-policies': policy.name },
        },
        spec: { template: { spec: { containers: [{ args: ARGS }] } } },
        status: { desiredNumberScheduled: nodeCount, updatedNumberScheduled: nodeCount },
      },
    ],
    clusterrolebindings: [{ metadata: { name: 'podmint' }, subjects: [{ namespace: 'podmint' }] }],
    validatingadmissionpolicies: [{ metadata: policy }],
    validatingadmissionpolicybindings: [
      { metadata: policy, spec: { policyName: policy.name, validationActions: ['Deny'] } },
    ],
    namespaces: [{ metadata: { name: 'kube-system', annotations: { 'podmint/uploaded-keys': record } } }],
    serviceaccounts: [],
    events: [],
  }
  const cluster = {
    objects,
    keyIds: ['one'],
    /** Kinds that the user may not read. */
    forbidden: [] as string[],
    /** The longest list that one reply held. */
    longestPage: 0,
    probes: [] as any[],
    /** What a probe pod reports. */
    probe: (_pod: any): object => ({}),
    /** The lines of a container's log. */
    logs: { podmint: [], 'boot-guard': [{ addresses: [ADDRESS] }] } as Record<string, object[]>,
    kubeletMetrics: (_path: string) => '',
  }

  function answer(target: string, { method = 'GET', body }: any = {}): any {
    const { pathname, searchParams: query } = new URL(target, 'http://api')
    if (pathname === '/openid/v1/jwks') return { keys: cluster.keyIds.map((kid) => ({ kid })) }
    const [, namespace, kind, name] =
      /^\/(?:api|apis\/[^/]+)\/v1(?:\/namespaces\/([^/]+)(?=\/))?\/(\w+)(?:\/(.+))?$/.exec(pathname)!
    if (cluster.forbidden.includes(kind!)) return 403
    if (method === 'DELETE') return {}
    if (kind === 'subjectaccessreviews') return { status: { allowed: true } }
    if (method === 'POST') {
      cluster.probes.push(body)
      const report = { ok: true, address: ADDRESS, name: [ADDRESS], daemon: {}, ...cluster.probe(body) }
      const terminated = { message: JSON.stringify(report) }
      return {
        metadata: { name: 'probe' },
        status: { containerStatuses: [{ name: 'probe', state: { terminated } }] },
      }
    }
    const all = (objects[kind!] ?? []).filter(
      ({ metadata }) => !namespace || metadata.namespace === namespace,
    )
    if (name !== undefined) {
      const found = all.find(({ metadata }) => metadata.name === name)
      for (const [key, value] of Object.entries((found && body?.metadata.annotations) ?? {})) {
        if (value === null) delete found.metadata.annotations[key]
        else found.metadata.annotations[key] = value
      }
      return found ?? 404
    }
    const matching = all.filter((object) => selected(object, query))
    const from = Number(query.get('continue'))
    const to = from + Number(query.get('limit') ?? Infinity)
    const items = matching.slice(from, to)
    cluster.longestPage = Math.max(cluster.longestPage, items.length)
    return { items, metadata: { continue: to < matching.length ? String(to) : '' } }
  }

  const api: any = {
    async request(path: string, request: object) {
      const body = answer(path, request)
      return typeof body === 'number'
        ? { ok: false, status: body, message: `HTTP ${body}` }
        : { ok: true, status: 200, body }
    },
    async expect(path: string, request: object) {
      const reply = await api.request(path, request)
      if (!reply.ok)
        throw new Failure(reply.status === 404 ? 'not-found' : 'denied', `${path}: ${reply.message}`)
      return reply.body
    },
    async text(path: string) {
      const container = /container=([\w-]+)/.exec(path)?.[1]
      if (container === undefined) return cluster.kubeletMetrics(path)
      if (cluster.forbidden.includes('log')) throw new Failure('denied', `${path}: HTTP 403`)
      return cluster.logs[container]!.map((line) => JSON.stringify(line)).join('\n')
    },
  }
  return Object.assign(cluster, { api })
}
