// Bundles src/ into dist/, which then runs with no node_modules.
import { execFileSync } from 'node:child_process'
import { rmSync, writeFileSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { build } from 'esbuild'

// Only KubeConfig is used. Without this its imports drag in every generated API class.
const leanKubernetesClient = {
  name: 'lean-kubernetes-client',
  setup(bundler) {
    const inClient = ({ importer }) => /@kubernetes[\\/]client-node/.test(importer)
    bundler.onResolve({ filter: /^\./ }, (found) =>
      inClient(found)
        ? { path: resolve(dirname(found.importer), found.path), sideEffects: false }
        : undefined,
    )
    bundler.onResolve({ filter: /^node-fetch$/ }, (found) =>
      inClient(found) ? { path: found.path, namespace: 'unused' } : undefined,
    )
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({
      contents: 'export const Headers = undefined; export default undefined',
    }))
  },
}

rmSync('dist', { recursive: true, force: true })
await build({
  entryPoints: { podmint: 'src/main.ts', index: 'src/index.ts' },
  outdir: 'dist',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20',
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'external',
  logLevel: 'warning',
  plugins: [leanKubernetesClient],
  banner: {
    js: "import { createRequire as bundleRequire } from 'node:module'; const require = bundleRequire(import.meta.url);",
  },
})
// dist/ is copied alone into the image and onto nodes, where no other package.json says this.
writeFileSync('dist/package.json', '{ "type": "module" }\n')

// The library's public types name nothing outside its one file.
const TYPES =
  '--declaration --emitDeclarationOnly --noCheck --noResolve --ignoreConfig --outDir dist/types src/index.ts'
execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', ...TYPES.split(' ')], { stdio: 'inherit' })
