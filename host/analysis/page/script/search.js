// Matches rows against what was typed, by the rules of `--filter`.

/** Finds the pieces between the stars one after another. One regular expression could take minutes on a long name. */
function globMatcher(glob) {
  const pieces = (/[*?]/.test(glob) ? glob : `*${glob}*`).split("*").map((piece, index, { length }) => {
    const source = piece.replace(/[\\^$.+()[\]{}|]/g, "\\$&").replaceAll("?", ".");
    return new RegExp(`${index === 0 ? "^" : ""}${source}${index === length - 1 ? "$" : ""}`, "gisu");
  });
  return (text) => {
    let from = 0;
    return pieces.every((piece) => {
      piece.lastIndex = from;
      const isFound = piece.test(text);
      from = piece.lastIndex;
      return isFound;
    });
  };
}

/** A test of a row's texts: the whole query matches one of them, or each of its words does. Null for an empty query. */
export function searchFor(query) {
  if (!query.trim()) return null;
  const [whole, terms] = [globMatcher(query.trim()), query.trim().split(/\s+/).map(globMatcher)];
  return (texts) => {
    const given = texts.filter(Boolean);
    return given.some(whole) || (terms.length > 1 && terms.every((term) => given.some(term)));
  };
}
