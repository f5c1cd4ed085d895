import { readFileSync, statSync } from 'node:fs'
import { type Document, LineCounter, isMap, isNode, isScalar, parseAllDocuments, visit } from 'yaml'
import { Failure, codeOf, messageOf, quotable } from '../core/failure.ts'

export type YamlPath = readonly PropertyKey[]

export interface YamlDocument {
  readonly value: unknown
  /** `FILE:LINE` of what the path leads to, or of its nearest ancestor that exists. */
  where(path: YamlPath): string
}

const MAX_FILE_BYTES = 16 * 1024 * 1024
// Kubernetes reads `<<` merges.
const PARSING = { merge: true, prettyErrors: false, logLevel: 'error' } as const

export function readTextFile(file: string): string {
  try {
    if (statSync(file).size > MAX_FILE_BYTES) throw new Error('it is larger than 16 MiB')
    return new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file))
  } catch (error) {
    const causes: Record<string, string> = {
      ENOENT: 'no such file',
      EISDIR: 'it is a folder, not a file',
      ERR_ENCODING_INVALID_ENCODED_DATA: 'it is not UTF-8 text; save it as UTF-8',
    }
    throw new Failure('invalid', `${file}: ${causes[codeOf(error) ?? ''] ?? messageOf(error)}`)
  }
}

function offsetOf(document: Document, path: YamlPath): number {
  if (path.length === 0) return document.contents?.range?.[0] ?? 0
  const parent = document.getIn(path.slice(0, -1), true)
  const node = isMap(parent)
    ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === String(path.at(-1)))?.key
    : document.getIn(path, true)
  return (isNode(node) ? node.range?.[0] : undefined) ?? offsetOf(document, path.slice(0, -1))
}

/** The documents of a YAML or JSON file, without the empty ones. A fault names the file and line. */
export function readYamlFile(file: string): YamlDocument[] {
  const lineCounter = new LineCounter()
  const at = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`
  // The parser takes a lone CR for no line break, so a comment would swallow the lines after it.
  const text = readTextFile(file).replace(/\r\n?/g, '\n')
  return parseAllDocuments(text, { ...PARSING, lineCounter }).flatMap((document) => {
    const [error] = document.errors
    if (error !== undefined) throw new Failure('invalid', `${at(error.pos[0])}: ${quotable(error.message)}`)
    // `expression: ! a.b()` would silently lose its negation.
    visit(document, {
      Node(_key, { tag, range }) {
        if (!tag?.startsWith('!')) return
        throw new Failure(
          'invalid',
          `${at(range?.[0] ?? 0)}: YAML reads a leading ! as a tag; put the value in quotes`,
        )
      },
    })
    const where = (path: YamlPath): string => at(offsetOf(document, path))
    try {
      const value: unknown = document.toJS()
      return value === null ? [] : [{ value, where }]
    } catch (error) {
      throw new Failure('invalid', `${where([])}: ${quotable(messageOf(error))}`)
    }
  })
}
