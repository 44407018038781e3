// Reads a query's JSON, which may be endless, and may have integers that JavaScript would round.

const MAX_ROWS = 1000;
const MAX_CHARACTERS = 4_000_000;

// A string may be cut off by the end of the text.
const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"?|-?\d[\d.eE+-]*|[[\]{}]/g;
const ROW_DEPTH = 2; // inside the reply, and inside its "rows"

async function readStart(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";

  while (text.length < MAX_CHARACTERS) {
    const { value, done } = await reader.read();

    if (done) return { text, whole: true };
    text += value;
  }
  await reader.cancel(); // which ends the query
  return { text, whole: false };
}

/** The start of a reply, closed after its last whole row. */
function closeAfterLastRow(text) {
  let depth = 0;
  let end = 0;

  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token === "[" || token === "{") depth++;
    else if (token === "]" || token === "}") depth--;
    else continue;
    if (depth === ROW_DEPTH) end = index + 1;
  }
  return `${text.slice(0, end)}]}`;
}

const quoteLongIntegers = (text) => text.replace(TOKEN, (token) => (/^-?\d{16,}$/.test(token) ? `"${token}"` : token));

/** The reply's `columns` and first `rows`. Its `total` of rows and its `stats` are there if it was read to its end. */
export async function readResult(response) {
  const { text, whole } = await readStart(response);
  const { columns, rows = [], stats } = JSON.parse(quoteLongIntegers(whole ? text : closeAfterLastRow(text)));

  return { columns, rows: rows.slice(0, MAX_ROWS), total: whole ? rows.length : null, stats };
}
