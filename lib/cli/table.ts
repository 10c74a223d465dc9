import { printable } from './terminal.js';

type Columns<Row> = Record<string, (row: Row) => string | number | undefined>;

/** Lines of aligned columns under their titles. Numbers go to the right. */
export function table<Row>(rows: Row[], columns: Columns<Row>): string[] {
  const padded = Object.entries(columns).map(([title, cellOf]) => {
    const cells = rows.map(cellOf);
    const texts = [
      title,
      ...cells.map((cell) =>
        printable(typeof cell === 'number' ? cell.toLocaleString('en') : (cell ?? '-')),
      ),
    ];
    const width = Math.max(...texts.map(({ length }) => length));
    const isNumeric = typeof cells[0] === 'number';
    return texts.map((text) => (isNumeric ? text.padStart(width) : text.padEnd(width)));
  });
  return padded[0].map((_, line) =>
    padded
      .map((column) => column[line])
      .join('  ')
      .trimEnd(),
  );
}
