// Lets Node 20 run the TypeScript of test/ and bench/: node --import=./scripts/ts.mjs FILE.ts
import { register } from 'node:module'

register('./ts-hooks.mjs', import.meta.url)
