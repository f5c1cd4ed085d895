import type { Cancel } from './clock.ts'

export class Listeners {
  readonly #listeners = new Set<() => void>()

  add(listener: () => void): Cancel {
    this.#listeners.add(listener)
    return () => void this.#listeners.delete(listener)
  }

  notify(): void {
    for (const listener of Array.from(this.#listeners)) listener()
  }
}
