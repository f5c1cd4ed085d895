// Tells each source's format by its content, and hands it to that format's reader.
import { dirname } from 'node:path'
import type { SourcePosition } from '../../../base/io/source-position.ts'
import { labelOf } from '../../../base/io/yaml-file.ts'
import type { Declarations } from '../model/model.ts'
import { isAsset, readAssets } from './assets.ts'
import { isKubernetesObject, readConfigConnector } from './config-connector/read.ts'
import { isTerraform, parseDocuments, readSourceText } from './documents.ts'
import { readPolicyFile } from './policy-file.ts'
import { readInstances } from './terraform/instances.ts'
import { readTerraform } from './terraform/read.ts'

/** A path, or what such a file would hold: its text, or the value that the text stands for. */
export type PolicyInput = string | { readonly inline: unknown }

/** The project of a policy that names no resource. */
export interface DefaultProject {
  readonly projectId: string
  readonly projectNumber: string
}

type Reader = (project: DefaultProject) => Declarations

function textOf(input: PolicyInput, label: string): string {
  if (typeof input === 'string') return readSourceText(input, label)
  return typeof input.inline === 'string' ? input.inline : (JSON.stringify(input.inline, undefined, 1) ?? '')
}

/** Parses the inputs once. What it returns reads them for a default project, and may be called again for another. */
export function openSources(inputs: readonly PolicyInput[]): (project: DefaultProject) => Declarations[] {
  const readers: Reader[] = []
  const objects: SourcePosition[][] = []
  for (const input of new Set(inputs)) {
    const label = typeof input === 'string' ? labelOf(input) : 'inline policy'
    const documents = parseDocuments(textOf(input, label), label)
    const [first] = documents as [SourcePosition]
    if (isTerraform(first.value)) {
      const plan = readTerraform(
        readInstances(first.value, label, inputs.length > 1 ? `${label}: ` : ''),
        label,
      )
      readers.push(() => plan)
    } else if (isAsset(first.value)) {
      const assets = readAssets(documents)
      readers.push(() => assets)
    } else if (isKubernetesObject(first)) {
      objects.push(documents)
    } else {
      const folder = typeof input === 'string' ? dirname(input) : '.'
      readers.push(({ projectId, projectNumber }) =>
        readPolicyFile(documents, { projectId, projectNumber, folder }),
      )
    }
  }
  if (objects.length > 0) readers.push(() => readConfigConnector(objects.flat()))
  return (project) => readers.map((read) => read(project))
}
