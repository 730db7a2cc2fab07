type Part = "*" | ((character: string) => boolean);

function compile(pattern: string): Part[] {
  return [...pattern.matchAll(/\[([!^]?)(\]?[^\]]*)\]|./gs)].map(([token, negated, members]): Part => {
    if (token === "*") return "*";
    if (members === undefined) return (character) => token === "?" || character === token;
    const ranges = [...members.matchAll(/(.)(?:-(.))?/gs)];
    return (character) =>
      ranges.some(([, first = "", last = first]) => first <= character && character <= last) === !negated;
  });
}

/** Matches a shell glob: `*`, `?`, `[a-c]` and `[!a-c]`. No pattern takes more than quadratic time. */
export function matchesGlob(pattern: string, text: string): boolean {
  const characters = text.split("");
  let reached = [true, ...characters.map(() => false)];
  for (const part of compile(pattern)) {
    const first = reached.indexOf(true);
    if (first < 0) return false;
    const before = reached;
    reached = before.map((_, length) =>
      part === "*" ? length >= first : before[length - 1] === true && part(characters[length - 1] ?? ""),
    );
  }
  return reached[characters.length] === true;
}
