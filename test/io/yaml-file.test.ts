import { join } from 'node:path'
import t from 'tap'
import { readYamlFile } from '../../src/io/yaml-file.ts'

const CLEAN = '# comment\na: 1 # comment\nb:\n  c: text\n'
const read = (content: string | Buffer) => readYamlFile(join(t.testdir({ 'f.yaml': content }), 'f.yaml'))

const saved = {
  CRLF: CLEAN.replaceAll('\n', '\r\n'),
  CR: CLEAN.replaceAll('\n', '\r'),
  BOM: `\uFEFF${CLEAN}`,
  'empty documents': `---\n---\n# nothing\n---\n${CLEAN}---\n`,
  JSON: '{\n\t"a": 1,\n\t"b": {"c": "text"}\n}',
}
for (const [way, text] of Object.entries(saved)) {
  t.same(
    read(text).map(({ value }) => value),
    [{ a: 1, b: { c: 'text' } }],
    `saved with ${way}, a file reads like a clean one`,
  )
}
t.match(read(saved.CR)[0]!.where(['b', 'c']), /f\.yaml:4$/)
t.throws(() => read('a: 1\na: 2\n'), { kind: 'invalid', message: /f\.yaml:2: .*unique/ })
t.throws(() => read('a: ! b.c()\n'), { message: /f\.yaml:1: .*put the value in quotes/ })
t.throws(() => read(Buffer.from(`\uFEFF${CLEAN}`, 'utf16le')), { message: /not UTF-8/ })
