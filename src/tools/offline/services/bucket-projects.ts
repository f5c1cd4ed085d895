import { LRUCache } from 'lru-cache'
import { bucketOf } from '../../iam/model/resource-names.ts'
import type { World } from '../../iam/model/world.ts'

/** The project of each bucket that was created through the gateway, since a bucket's name does not say it. */
export class BucketProjects {
  readonly #projects = new LRUCache<string, string>({ max: 10_000 })

  /** Both are resource names. */
  note(bucket: string, project: string): void {
    this.#projects.set(bucket, project)
  }

  /** The same world, in which a project's grants reach these buckets and their objects. */
  addTo(world: World): World {
    const projectOf = (resource: string): string | undefined => this.#projects.get(bucketOf(resource))
    return {
      ...world,
      decide: (principal, permission, resource) =>
        world.decide(principal, permission, resource, projectOf(resource)),
      explain: (principal, permission, resource) =>
        world.explain(principal, permission, resource, projectOf(resource)),
    }
  }
}
