import { existsSync, lstatSync, mkdirSync, readdirSync, rmSync, symlinkSync } from 'node:fs'
import { join, resolve } from 'node:path'
import { codeOf } from '../core/failure.ts'

const STORED = '.config/gcloud/application_default_credentials.json'

/** Links each entry of `from` but one into `to`. Another podmint may be doing the same. */
function linkEntries(from: string, to: string, except: string): void {
  mkdirSync(to, { recursive: true, mode: 0o700 })
  for (const link of readdirSync(to).map((name) => join(to, name))) {
    const dangling = !existsSync(link) && lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink()
    if (dangling) rmSync(link, { force: true })
  }
  for (const name of readdirSync(from).filter((entry) => entry !== except)) {
    try {
      symlinkSync(join(from, name), join(to, name))
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error
    }
  }
}

/**
 * The clients of Go and Rust prefer a stored gcloud login to any metadata server, and no variable but
 * HOME moves it out of their sight. So where there is one, this gives a folder of links to all the rest
 * of the home. It is kept between runs, because programs save files there and remember paths through it.
 */
export function homeWithoutCredentials({ HOME, XDG_CACHE_HOME }: NodeJS.ProcessEnv): string | undefined {
  if (!HOME || !existsSync(join(HOME, STORED))) return undefined
  const home = resolve(XDG_CACHE_HOME || join(HOME, '.cache'), 'podmint/home')
  if (existsSync(join(home, STORED))) throw new Error(`${join(home, STORED)} is in the way; remove it`)
  linkEntries(resolve(HOME), home, '.config')
  linkEntries(resolve(HOME, '.config'), join(home, '.config'), 'gcloud')
  return home
}
