import { format } from './measure.ts'

interface Panel {
  title: string
  bars: { name: string; value: number }[]
}

const [ROW, LABELS, BARS, WIDTH] = [26, 190, 420, 700]
const text = (x: number, y: number, words: string, more = '') =>
  `<text x="${x}" y="${y}" ${more}>${words.replaceAll('&', '&amp;').replaceAll('<', '&lt;')}</text>`

/** An SVG of horizontal bars. Each panel has its own scale, and its first bar stands out. */
export function barChart(panels: Panel[]) {
  let y = 0
  const marks = panels.flatMap(({ title, bars }) => {
    const most = Math.max(...bars.map(({ value }) => value))
    return [
      text(12, (y += ROW + 6), title, 'font-weight="bold"'),
      ...bars.map(({ name, value }, index) => {
        const width = Math.round((BARS * value) / most)
        const bar = `<rect x="${LABELS}" y="${(y += ROW) - 14}" width="${width}" height="18" fill="${index ? '#b4bcc6' : '#14866d'}"/>`
        return (
          text(LABELS - 8, y, name, 'text-anchor="end"') + bar + text(LABELS + width + 6, y, format(value))
        )
      }),
    ]
  })
  const frame = `xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${y + 20}" font-family="sans-serif" font-size="14"`
  return `<svg ${frame}>\n<rect width="100%" height="100%" fill="white"/>\n${marks.join('\n')}\n</svg>\n`
}
