import { systemClock } from '../../base/core/clock.ts'
import { Failure, messageOf, quotable } from '../../base/core/failure.ts'
import { isNamespace } from '../../base/kube/names.ts'
import { revocations } from '../../agent/cli/flags.ts'
import type { RevokeAction, RevokeReport } from '../operate/revoke.ts'
import { defineCommand, toggle } from '../../agent/cli/command.ts'
import {
  type ObjectName,
  clusterFlags,
  clusterOf,
  inNamespace,
  namespace,
  output,
  parseObjectName,
} from '../../agent/cli/kubectl-flags.ts'

function parseAccount(text: string): ObjectName {
  try {
    const [, namespace = ''] = /^(.*)\/\*$/.exec(text) ?? []
    return isNamespace(namespace) ? { namespace, name: '*' } : parseObjectName(text)
  } catch (error) {
    throw new Failure('invalid', `"${quotable(text)}" is no ServiceAccount's name: ${messageOf(error)}`)
  }
}

function describe(action: RevokeAction, report: RevokeReport): string {
  const { serviceAccount, revoked, byAdministrator, tokensValidUntil, atGoogle } = report
  if (action === 'undo') {
    if (revoked) return `${serviceAccount} is still revoked; see podmint identities.`
    const unless = byAdministrator === undefined ? ", unless the cluster's administrator has revoked it" : ''
    return `${serviceAccount} gets tokens again${unless}.`
  }
  const stayValid = `Tokens that pods already hold stay valid for up to an hour, until ${tokensValidUntil}.`
  if (action === 'drop-tokens')
    return `Every node drops its cached tokens of ${serviceAccount}${revoked ? ', which is still revoked' : ''}.\n${stayValid}`
  if (!revoked)
    return `${serviceAccount} is not known to be revoked: only its present accounts are annotated.`
  return [
    `${serviceAccount} is revoked: podmint gives its pods no token until you run this again with --undo.`,
    ...(byAdministrator
      ? []
      : ['Only its annotation says so. Whoever may edit or recreate it can lift that.']),
    '',
    atGoogle.length > 0 ? `${stayValid} To end them sooner:` : stayValid,
    ...atGoogle.map(({ purpose, command }) => `\n# ${purpose}\n${command}`),
  ].join('\n')
}

export const command = defineCommand({
  args: { '<serviceaccount>': "NAMESPACE/NAME, NAME with -n, or 'NAMESPACE/*' for all of a namespace" },
  flags: {
    ...clusterFlags,
    namespace,
    undo: toggle('let it have tokens again'),
    dropTokens: toggle('only make every node drop its cached tokens; its pods get new ones'),
    revocations: { ...revocations, help: 'the ConfigMap to write (default: the one that the daemons watch)' },
    output,
  },
  examples: [
    'podmint revoke app/web',
    "podmint revoke 'app/*'",
    'podmint revoke app/web --undo',
    'podmint revoke -n app web --drop-tokens',
  ],

  async run(values, [text = '']) {
    if (values.undo && values.dropTokens)
      throw new Failure('invalid', '--undo and --drop-tokens exclude each other')
    const typed = parseAccount(text)
    const action = values.undo ? 'undo' : values.dropTokens ? 'drop-tokens' : 'revoke'
    const { revoke } = await import('../operate/revoke.ts')
    const { withUserApi } = await import('../../base/kube/user-api.ts')
    const report = await withUserApi(clusterOf(values), (api, context) =>
      revoke(api, systemClock, inNamespace(typed, values.namespace, context), action, values.revocations),
    )
    console.log(values.output === 'json' ? JSON.stringify(report, undefined, 2) : describe(action, report))
    for (const warning of report.warnings) console.error(`podmint: warning: ${warning}`)
    return report.complete ? 0 : 1
  },
})
