import { Failure } from '../../base/core/failure.ts'
import { defineCommand, oneOf, optional, repeated, withDefault } from '../../agent/cli/command.ts'
import { parsePath } from '../../agent/cli/flags.ts'

export const command = defineCommand({
  flags: {
    calls: repeated({
      value: 'FILE',
      help: "a file that a gateway's --calls wrote, or - for stdin",
      parse: parsePath,
    }),
    format: withDefault(
      optional({ ...oneOf('policy', 'gcloud', 'terraform'), help: 'what to print' }),
      'policy',
    ),
  },
  examples: [
    'podmint suggest --calls calls.jsonl > policy.yaml',
    'kubectl -n podmint logs deploy/podmint-sts | podmint suggest --calls - --format terraform',
  ],
  async run({ calls, format }) {
    if (calls.length === 0) throw new Failure('invalid', '--calls is required')
    const { readRecording } = await import('../offline/gateway/recorded-uses.ts')
    const { FORMATS, suggest } = await import('../offline/gateway/suggest.ts')
    const { bindings, notes } = await suggest(await readRecording(calls))
    for (const note of notes) console.error(`note: ${note}`)
    process.stdout.write(FORMATS[format](bindings))
  },
})
