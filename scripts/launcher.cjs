#!/usr/bin/env node
// The build copies this to dist/podmint.js. It loads the bundle's chunks as require() would, but with
// the bytecode that the build saved, which halves the time to start. Node 20 cannot do that by itself.
const { existsSync, readFileSync } = require('node:fs')
const path = require('node:path')
const { Script } = require('node:vm')

// Bytecode is good only for the Node.js that made it. Any other compiles the source.
const bytecodeFolder = path.join(__dirname, `bytecode-${process.version}-${process.platform}-${process.arch}`)
const chunks = new Map()

function compile(name) {
  const [filename, bytecode] = [path.join(__dirname, name), path.join(bytecodeFolder, `${name}.bin`)]
  const source = `(function (exports, require, module) {${readFileSync(filename, 'utf8')}\n})`
  return new Script(source, {
    filename,
    cachedData: existsSync(bytecode) ? readFileSync(bytecode) : undefined,
  })
}

function load(name) {
  if (!name.startsWith('./')) return require(name)
  if (!chunks.has(name)) {
    const chunk = { exports: {} }
    chunks.set(name, chunk)
    compile(name).runInThisContext()(chunk.exports, load, chunk)
  }
  return chunks.get(name).exports
}

if (require.main === module) load('./main.js')
else module.exports = { bytecodeFolder, compile }
