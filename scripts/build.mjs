// Bundles src/ into dist/, which then runs with no node_modules.
import { execFileSync } from 'node:child_process'
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { basename, join } from 'node:path'
import { setFlagsFromString } from 'node:v8'
import { build, transform } from 'esbuild'
import { lean } from './bundle-plugins.mjs'

const OUTPUT = { platform: 'node', target: 'node20', minifyWhitespace: true, minifySyntax: true }

const { outputFiles } = await build({
  ...OUTPUT,
  entryPoints: ['src/main.ts', 'src/index.ts'],
  outdir: 'dist',
  write: false,
  bundle: true,
  splitting: true,
  format: 'esm',
  legalComments: 'external',
  logLevel: 'warning',
  plugins: [lean],
})

rmSync('dist', { recursive: true, force: true })
mkdirSync('dist')
// dist/ is copied alone into the image and onto nodes, where no other package.json says this.
writeFileSync('dist/package.json', '{ "type": "commonjs" }\n')
writeFileSync('dist/podmint.js', readFileSync('scripts/launcher.cjs'), { mode: 0o755 })

// esbuild splits only ES modules, and Node loads CommonJS much faster: so each chunk is converted.
const chunks = outputFiles.filter(({ path }) => path.endsWith('.js'))
const toCommonJs = { ...OUTPUT, format: 'cjs', supported: { 'dynamic-import': false } }
await Promise.all(
  chunks.map(async ({ path, text }) => writeFileSync(path, (await transform(text, toCommonJs)).code)),
)
const notices = outputFiles.filter(({ path }) => path.endsWith('.LEGAL.txt')).map(({ text }) => text)
writeFileSync('dist/LEGAL.txt', notices.join(''))

// Every function is compiled now rather than at its first call. V8 takes bytecode only if it was saved
// under the flags that are in force, so the flag is put back first.
const launcher = createRequire(import.meta.url)('../dist/podmint.js')
setFlagsFromString('--no-lazy')
const scripts = chunks.map(({ path }) => [basename(path), launcher.compile(basename(path))])
setFlagsFromString('--lazy')
mkdirSync(launcher.bytecodeFolder)
for (const [name, script] of scripts)
  writeFileSync(join(launcher.bytecodeFolder, `${name}.bin`), script.createCachedData())

// The library's public types name nothing outside its one file.
const TYPES =
  '--declaration --emitDeclarationOnly --noCheck --noResolve --ignoreConfig --outDir dist/types src/index.ts'
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...TYPES.split(' ')], { stdio: 'inherit' })
