// node --import=./scripts/ts.mjs test/simulation/run.ts [--steps 1000000] [--seed 1] [--trace]
import { parseArgs } from 'node:util'
import { STEPS_PER_EPISODE, runEpisode } from './episode.ts'
import type { Counts } from './world.ts'

const { values } = parseArgs({
  options: {
    steps: { type: 'string', default: '1000000' },
    seed: { type: 'string', default: '1' },
    trace: { type: 'boolean', default: false },
  },
})
const [steps, first] = [Number(values.steps), Number(values.seed)]
if (!(steps >= 1) || !Number.isInteger(first)) throw new Error('--steps and --seed take whole numbers')

const counts: Counts = {}
for (let seed = first; seed < first + steps / STEPS_PER_EPISODE; seed++) {
  const violation = await runEpisode(seed, counts, values.trace ? console.log : undefined)
  if (violation === undefined) continue
  console.error(`VIOLATED ${violation.message.trim()}\nTo see it: --seed ${seed} --steps 1 --trace`)
  process.exit(1)
}
const rows = Object.entries(counts).sort(([a], [b]) => a.localeCompare(b, 'en'))
const total = (prefix: string) => rows.reduce((sum, [name, n]) => sum + (name.startsWith(prefix) ? n : 0), 0)
for (const [name, count] of rows) console.log(`${String(count).padStart(9)}  ${name}`)
console.log(`${counts.steps} steps, ${total('fault')} faults, ${total('answer')} answers, no violation`)
