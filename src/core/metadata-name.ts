/** Most of Google's clients look this name up, and give up when it does not resolve. */
export const METADATA_NAME = 'metadata.google.internal'
