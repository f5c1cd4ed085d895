import { rmSync, writeFileSync } from 'node:fs'
import { Failure, codeOf, messageOf } from '../core/failure.ts'

/** Removes the file of an earlier run, and gives the function that makes it. */
export function readyFile(path: string | undefined): () => void {
  const attempt = (change: (file: string) => void): void => {
    try {
      if (path !== undefined) change(path)
    } catch (error) {
      const cause = codeOf(error) ?? messageOf(error)
      throw new Failure(
        'invalid',
        `--ready-file ${path}: it cannot be written (${cause}); choose a writable folder`,
      )
    }
  }
  attempt((file) => rmSync(file, { force: true }))
  return () => attempt((file) => writeFileSync(file, ''))
}
