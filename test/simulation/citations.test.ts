import { readFileSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import t from 'tap'
import { ROOT } from '../support/podmint.ts'

const KINDS = 34

const titlesByFile = new Map(
  readdirSync(join(ROOT, 'test'), { recursive: true, encoding: 'utf8' })
    .filter((file) => /\.(test|suite)\.ts$/.test(file) && !file.includes('node_modules'))
    .map((file) => {
      const calls = readFileSync(join(ROOT, 'test', file), 'utf8').matchAll(/\btest\(\s*(['"`])(.*?)\1,/g)
      return [file, [...calls].map(([, , title]) => title!)]
    }),
)

await t.test('every test that docs/security.md cites is there, by file and name', async (t) => {
  const page = readFileSync(join(ROOT, 'docs/security.md'), 'utf8')
  const cited = [...page.matchAll(/\[([^\]]+)\]\(\.\.\/test\/([^)]+\.(?:test|suite)\.ts)\)/g)]
  const missing = cited.filter(([, title, file]) => !titlesByFile.get(file!)?.includes(title!))
  t.same(
    missing.map(([link]) => link),
    [],
  )

  const promises = page.split(/^#+ /m).filter((section) => /^\d+\. /.test(section))
  t.ok(promises.length > 0 && promises.every((section) => cited.some(([link]) => section.includes(link))))
})

await t.test('each numbered kind of fault has a test', async (t) => {
  const titles = [...titlesByFile.values()].flat()
  const kinds = Array.from({ length: KINDS }, (_, index) => `kind ${index + 1}:`)
  t.same(
    kinds.filter((kind) => !titles.some((title) => title.startsWith(kind))),
    [],
  )
})
