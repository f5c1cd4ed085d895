// tap must be rebuilt without its TypeScript plugin after each install, or its first run fails.
import { execSync } from 'node:child_process'
import { existsSync, writeFileSync } from 'node:fs'

const STAMP = 'node_modules/.tap-built'
if (!existsSync(STAMP)) {
  execSync('tap build', { stdio: 'inherit' })
  writeFileSync(STAMP, '')
}
