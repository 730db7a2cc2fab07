import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { projectRoot } from "./support/requires.ts";

const INDEX = "docs/README.md";
const manual = readdirSync(join(projectRoot, "docs"), { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .map((name) => join("docs", name));
const pages = ["README.md", "CHANGELOG.md", ...manual];

const exists = (path) => existsSync(join(projectRoot, path));
/** A page without its fenced examples, in which a comment would pass for a heading. */
const prose = (page) => readFileSync(join(projectRoot, page), "utf8").replace(/^```.*?^```$/gms, "");

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page) {
  return [...prose(page).matchAll(/^#+ (.*)/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

/** A page's relative links, each with its target's path from the project's root. */
function linksOf(page) {
  return [...prose(page).matchAll(/\]\((?!\w+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

const links = pages.flatMap(linksOf);

test("every relative link leads to a file", () => {
  expect(links.length).toBeGreaterThan(pages.length);
  expect(links.filter(({ target }) => !exists(target))).toEqual([]);
});

test("every anchor names a heading", () => {
  const anchored = links.filter(({ target, anchor }) => anchor !== undefined && exists(target));
  expect(anchored.length).toBeGreaterThan(0);
  expect(anchored.filter(({ target, anchor }) => !anchorsOf(target).includes(anchor))).toEqual([]);
});

test("every page can be reached from the index", () => {
  const reached = new Set([INDEX]);
  // A set's iterator also visits what is added on the way.
  for (const from of reached) for (const { page, target } of links) if (page === from) reached.add(target);
  expect(manual.filter((page) => !reached.has(page))).toEqual([]);
});

test("every source path on the contributors' pages exists", () => {
  // A path has a slash and starts at the project's root. `berth/…` is an import, and capitals stand for a name.
  const path = /`(?!berth\/|\.\.\/)([a-z.][\w.-]*\/[a-z\d./-]*)`/g;
  const named = manual
    .filter((page) => page.startsWith("docs/contributing/"))
    .flatMap((page) => [...prose(page).matchAll(path)].map(([, name]) => ({ page, name })));
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter(({ name }) => !exists(name))).toEqual([]);
});

test("no page has the markers of a merge conflict", () => {
  expect(pages.filter((page) => /^(<{7}|>{7}) /m.test(prose(page)))).toEqual([]);
});
