// Boils the output of test:gpu down to what fits on one screen.
const [MAX_LINES, MAX_WIDTH] = [58, 180];

/** ava lists the tests that have not finished in the order in which they run, so the first of each file is the one. */
const PENDING = /^ *\d+ tests were pending in (.*)\n+ *\S+ (.*)/gm;
const TROUBLE =
  /\[fail\]: |Failed to exit when|exited (with a non-zero|due to)|(Uncaught exception|Unhandled rejection) in|Couldn.t find any/;
const SANITIZER = /^=+ (Invalid|Uninitialized|Error|Barrier error|Program hit|\w+ SUMMARY)/;
const COUNT = /^\d+ passed, \d+ failed/;

const linesOf = (output) =>
  output
    .split('\n')
    .map((line) => line.trim())
    .filter(Boolean);

/** The lines of a step's output that are worth a place in the summary, the most telling first. */
export function detailsOf({output, status}) {
  const lines = linesOf(output);
  const matching = (pattern) => lines.filter((line) => pattern.test(line));
  const running = Array.from(output.matchAll(PENDING), ([, file, title]) => `still running in ${file}: ${title}`);
  const trouble = [...running, ...matching(TROUBLE), ...matching(SANITIZER)];
  const crash = status !== 0 && trouble.length === 0 ? [...matching(/^\w*Error\b/), ...lines.slice(-4)] : [];
  return [...new Set([...trouble, ...crash, ...matching(COUNT), ...matching(/^\| /)])];
}

export const headlineOf = ({name, verdict, seconds}) => `${name}: ${verdict}, ${Math.round(seconds)} s`;

/** Steps take lines in turn, so that one with many failures cannot crowd out the others. */
export function summaryOf(title, results) {
  const shown = results.map(() => 0);
  let room = MAX_LINES - 1 - results.length;
  for (let round = 0; round < MAX_LINES; round++) {
    results.forEach(({details}, i) => (shown[i] += Number(round < details.length && room-- > 0)));
  }
  const lines = results.flatMap(({details, ...result}, i) => {
    const cut = details.length > shown[i];
    const kept = cut
      ? [...details.slice(0, shown[i] - 1), `and ${details.length - shown[i] + 1} more in the log`]
      : details;
    return [headlineOf(result), ...kept.map((line) => `  ${line}`)];
  });
  return [title, ...lines.map((line) => line.slice(0, MAX_WIDTH))].join('\n');
}
