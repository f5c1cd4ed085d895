// Builds images with buildah on the local base. Each is kept until what it is made from changes.
import { createHash } from 'node:crypto'
import * as fs from 'node:fs'
import { join, relative } from 'node:path'
import { build } from 'esbuild'
import { ROOT } from '../support/podmint.ts'
import { CLONE_HOME, SHARED_HOME, succeed } from './sandbox.ts'

export const METADATA_ADDRESS = '192.0.2.254'
export const IMAGES = {
  podmint: 'localhost/podmint:sandbox',
  /** Node 24, busybox and `require('google-auth-library')`, pointed at METADATA_ADDRESS. */
  client: 'localhost/google-client:sandbox',
  /** Always loaded. */
  busybox: 'localhost/busybox:sandbox',
}

const BASE = `docker-archive:${SHARED_HOME}/images/node-base.tar`

function digestOf(paths: string[]) {
  const hash = createHash('sha256')
  const add = (path: string): unknown =>
    fs.statSync(path).isDirectory()
      ? fs.readdirSync(path).forEach((name) => add(join(path, name)))
      : hash.update(`${relative(ROOT, path)}\0`).update(fs.readFileSync(path))
  for (const path of [`${SHARED_HOME}/images/recipe`, import.meta.filename, ...paths]) add(path)
  return hash.digest('hex')
}

/** `prepare` gets an empty folder, and gives the last arguments of `buildah build`. */
async function archiveOf(image: string, inputs: string[], prepare: (folder: string) => Promise<string[]>) {
  const home = join(CLONE_HOME, 'images', image.replace(/\W/g, '-'))
  const archive = join(home, `${digestOf(inputs.map((path) => join(ROOT, path)))}.tar`)
  if (fs.existsSync(archive)) return archive

  const work = join(home, 'work')
  fs.rmSync(home, { recursive: true, force: true })
  fs.mkdirSync(join(work, 'context'), { recursive: true })
  // buildah refuses a long path here.
  const run = fs.mkdtempSync('/run/podmint-test-')
  // The build gets no network, and its mounts end with it.
  const sealed = ['unshare', '--mount', '--net', 'buildah', `--root=${work}/store`, `--runroot=${run}`]
  const buildah = (...args: string[]) => succeed([...sealed, '--storage-driver=overlay', ...args])
  const base = await buildah('pull', '--quiet', BASE)
  const flags = ['--isolation=chroot', '--pull-never', `--build-arg=BASE=${base}`, `--tag=${image}`]
  await buildah('build', ...flags, ...(await prepare(join(work, 'context'))))
  await buildah('push', '--quiet', image, `docker-archive:${work}/image.tar:${image}`)
  fs.renameSync(join(work, 'image.tar'), archive)
  for (const folder of [work, run]) fs.rmSync(folder, { recursive: true })
  return archive
}

export const ARCHIVES = {
  podmint: () =>
    archiveOf(
      IMAGES.podmint,
      ['Dockerfile', '.dockerignore', 'package.json', 'package-lock.json', 'scripts', 'src'],
      // The Dockerfile installs no packages when it finds the locked ones in place.
      async () => [`--volume=${fs.realpathSync(join(ROOT, 'node_modules'))}:/src/node_modules:ro`, ROOT],
    ),

  client: () =>
    archiveOf(IMAGES.client, ['package-lock.json'], async (folder) => {
      await build({
        stdin: { contents: "module.exports = require('google-auth-library')", resolveDir: ROOT },
        outfile: join(folder, 'index.js'),
        bundle: true,
        platform: 'node',
      })
      const variables = ['HOST', 'IP', 'ROOT'].map((name) => `GCE_METADATA_${name}=${METADATA_ADDRESS}`)
      fs.writeFileSync(
        join(folder, 'Dockerfile'),
        `ARG BASE\nFROM $BASE\nCOPY index.js /node_modules/google-auth-library/\nENV ${variables.join(' ')}\n`,
      )
      return [folder]
    }),
}
