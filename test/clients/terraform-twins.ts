// Writes Terraform that says the same thing twice: with values that a plan knows, and through references.
import fc from 'fast-check'

const KINDS = [
  {
    type: 'google_pubsub_topic',
    own: 'name',
    argument: 'topic',
    collection: 'topics',
    permission: 'pubsub.topics.publish',
    body: '',
  },
  {
    type: 'google_secret_manager_secret',
    own: 'secret_id',
    argument: 'secret_id',
    collection: 'secrets',
    permission: 'secretmanager.secrets.get',
    body: 'replication {\nauto {}\n}',
  },
]
type Kind = (typeof KINDS)[number]

/** One binding on one of three resources, `names[picked]`. */
interface Case {
  readonly id: string
  readonly kind: Kind
  readonly names: readonly string[]
  readonly picked: number
  /** The binding's block, for an expression that names its resource and any further arguments. */
  readonly grant: (target: string, more?: string) => string
}

const json = JSON.stringify
const declare = ({ kind }: Case, label: string, name: string, more = '') =>
  `resource "${kind.type}" "${label}" {\n${more}\n${kind.own} = ${name}\n${kind.body}\n}\n`
const single = (one: Case) =>
  one.names.map((name, at) => declare(one, `${one.id}_${at}`, json(name))).join('')
const byKey = (one: Case) => declare(one, one.id, 'each.key', `for_each = toset(${json(one.names)})`)
const byCount = (one: Case) => declare(one, one.id, `${json(one.names)}[count.index]`, 'count = 3')
const all = ({ kind, id }: Case) => `${kind.type}.${id}`
const chosen = (one: Case) => `${all(one)}_${one.picked}`
const key = ({ names, picked }: Case) => json(names[picked])
const otherKey = ({ names, picked }: Case) => json(names[(picked + 1) % 3])
const passedOn = ({ id }: Case, value: string) => `module "${id}" {\nsource = "./pass"\nvalue = ${value}\n}\n`

/** The plan proves these, so podmint must answer. */
const PROVEN: Record<string, (one: Case) => string> = {
  id: (one) => single(one) + one.grant(`${chosen(one)}.id`),
  'a fixed key': (one) => byKey(one) + one.grant(`${all(one)}[${key(one)}].id`),
  'a fixed index': (one) => byCount(one) + one.grant(`${all(one)}[${one.picked}].id`),
  'a known argument': (one) =>
    byKey(one) + one.grant(`${all(one)}[each.key].${one.kind.own}`, `for_each = toset([${key(one)}])`),
  'a module': (one) => single(one) + passedOn(one, `${chosen(one)}.id`) + one.grant(`module.${one.id}.value`),
  'a switch': (one) =>
    `variable "${one.id}" { default = true }\n${byCount(one)}${one.grant(`var.${one.id} ? ${all(one)}[${one.picked}].id : "unused"`)}`,
}
const STYLES: Record<string, (one: Case) => string> = {
  ...PROVEN,
  'each.key': (one) => byKey(one) + one.grant(`${all(one)}[each.key].id`, `for_each = toset([${key(one)}])`),
  'text around each.key': (one) =>
    byKey(one) +
    one.grant(
      `${all(one)}[replace(each.key, ${otherKey(one)}, ${key(one)})].id`,
      `for_each = toset([${otherKey(one)}])`,
    ),
  'each.value as a key': (one) =>
    byKey(one) + one.grant(`${all(one)}[each.value].id`, `for_each = { ${otherKey(one)} = ${key(one)} }`),
  'each.value as a resource': (one) =>
    byKey(one) +
    one.grant(
      'each.value.id',
      `for_each = { for k, v in ${all(one)} : ${otherKey(one)} => v if k == ${key(one)} }`,
    ),
  'a sum with count.index': (one) =>
    byCount(one) + one.grant(`${all(one)}[count.index + ${one.picked}].id`, 'count = 1'),
  'a splat': (one) => byCount(one) + one.grant(`element(${all(one)}[*].id, ${one.picked})`),
  'a local': (one) =>
    `${single(one)}locals { ${one.id} = ${chosen(one)}.id }\n${one.grant(`local.${one.id}`)}`,
  'one of two': (one) =>
    single(one) +
    one.grant(`[${all(one)}_${(one.picked + 1) % 3}.id, ${chosen(one)}.id][count.index + 1]`, 'count = 1'),
  'a suffix': (one) =>
    `variable "${one.id}" { default = ${json(one.names[one.picked]!.slice(one.names[0]!.length))} }\n${single(one)}${one.grant(`"\${${all(one)}_0.id}\${var.${one.id}}"`)}`,
  'a literal suffix': (one) =>
    single(one) + one.grant(`"\${${all(one)}_0.id}${one.names[one.picked]!.slice(one.names[0]!.length)}"`),
  'a suffix that names what another source holds': (one) =>
    declare(one, one.id, json(one.names[0])) +
    one.grant(`"\${${all(one)}.id}${one.names[one.picked]!.slice(one.names[0]!.length)}"`),
  'a repeated module': (one) =>
    `${byKey(one)}module "${one.id}" {\nsource = "./pass"\nfor_each = ${all(one)}\nvalue = each.value.id\n}\n${one.grant(`module.${one.id}[each.value].value`, `for_each = { ${otherKey(one)} = ${key(one)} }`)}`,
}

export const PASS_MODULE = 'variable "value" {}\noutput "value" { value = var.value }\n'
const HEAD =
  'terraform {\nrequired_providers {\ngoogle = { source = "hashicorp/google" }\n}\n}\nprovider "google" { project = "demo" }\n'

/** Each case has a workload, a role and resources of its own, so that one plan holds them all. */
export function twins(seed: number, rounds: number) {
  const styles = Array.from({ length: rounds }, () => Object.keys(STYLES)).flat()
  const draws = fc.sample(
    fc.record({ kind: fc.constantFrom(...KINDS), picked: fc.nat(2), owns: fc.boolean() }),
    { seed, numRuns: styles.length },
  )
  const cases = draws.map(({ kind, picked, owns }, at) => {
    const [id, style] = [`c${at}`, styles[at]!]
    const [role, member] = [
      `projects/demo/roles/${id}_role`,
      (name: string) => `serviceAccount:demo.svc.id.goog[${id}/${name}]`,
    ]
    // A plan cannot prove a reference to a name that another name extends.
    const names = [style in PROVEN ? '-new' : '', '-dlq', '-old'].map((suffix) => `${id}-jobs${suffix}`)
    const resources = names.map((name) => `projects/demo/${kind.collection}/${name}`)
    const grant = (target: string, more = '') =>
      `resource "${kind.type}_iam_${owns ? 'binding' : 'member'}" "${id}" {\n${more}\n${kind.argument} = ${target}\nrole = "${role}"\n${owns ? `members = ["${member('web')}"]` : `member = "${member('web')}"`}\n}\n`
    const one = { id, kind, names, picked, grant }
    return {
      plain: single(one) + grant(json(resources[picked])),
      referring: STYLES[style]!(one),
      // A grant from elsewhere, which an `_iam_binding` removes.
      existing: {
        roles: { [role]: [kind.permission] },
        resources: resources.map((name) => ({
          name,
          policy: { bindings: [{ role, members: [member('rival')] }] },
        })),
      },
      questions: resources.flatMap((resource, at) =>
        ['web', 'rival', 'stranger'].map((name) => ({
          style,
          asked: [kind.permission, resource, `${id}/${name}`] as const,
          right: (name === 'web' ? at === picked : name === 'rival' && !(owns && at === picked))
            ? 'yes'
            : 'no',
          mustAnswer: style in PROVEN || name === 'stranger' || (name === 'rival' && !owns),
        })),
      ),
    }
  })
  return {
    plain: HEAD + cases.map(({ plain }) => plain).join(''),
    referring: HEAD + cases.map(({ referring }) => referring).join(''),
    existing: cases.map(({ existing }) => existing),
    questions: cases.flatMap(({ questions }) => questions),
  }
}
