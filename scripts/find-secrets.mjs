// find-secrets.mjs FOLDER: fails if any file in it holds a token or a private key. It prints where, never what.
import { readFileSync, readdirSync } from 'node:fs'
import { join } from 'node:path'

const SECRETS = {
  'a JWT': /eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}/,
  'an access token': /\b(ya29|podmint-offline)\.[\w.-]{16,}/,
  'a private key':
    /PRIVATE KEY-----|LS0tLS1CRUdJTi[\w+/]{0,16}(UFJJVkFUR|BSSVZBVE|QUklWQVRF)|"d": ?"[\w-]{40,}"/,
}

const [folder] = process.argv.slice(2)
let [lines, found] = [0, 0]
for (const name of readdirSync(folder)) {
  for (const [index, line] of readFileSync(join(folder, name), 'utf8').split('\n').entries()) {
    if (line !== '') lines++
    for (const [what, pattern] of Object.entries(SECRETS)) {
      if (!pattern.test(line)) continue
      found++
      console.error(`${join(folder, name)}:${index + 1}: ${what}`)
    }
  }
}
console.log(`${lines} lines of output searched, ${found} secrets found`)
process.exitCode = found > 0 || lines === 0 ? 1 : 0
