import { plural } from "../../shared/text.ts";
import type { Run } from "./experiment.ts";
import type { PolicyName } from "./placers.ts";

export interface Series {
  policy: PolicyName;
  curve: Run["curve"];
}

/** From the Okabe-Ito palette, which colour-blind readers can tell apart. */
const COLOURS: Record<PolicyName, string> = {
  default: "#0072b2",
  pack: "#009e73",
  spread: "#cc79a7",
  fgd: "#d55e00",
  "best-fit": "#e69f00",
  random: "#555555",
};

const WIDTH = 960;
const HEIGHT = 460;
const PANEL = { top: 84, width: 340, height: 316 };
const LEFTS = [64, 474] as const;
const LEGEND_LEFT = 826;
const LEGEND_ROW = 17;

type Range = readonly [number, number];

function text(x: number, y: number, words: string, style = ""): string {
  return `<text x="${x.toFixed(1)}" y="${y.toFixed(1)}" ${style}>${words}</text>`;
}

function ticks([low, high]: Range): number[] {
  const power = 10 ** Math.floor(Math.log10((high - low) / 7));
  const step = power * ([1, 2, 5].find((size) => (high - low) / (size * power) <= 7) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, n) =>
    Number(((first + n) * step).toPrecision(6)),
  );
}

function heightOf(value: number, [low, high]: Range): number {
  return PANEL.top + PANEL.height * (1 - (value - low) / (high - low));
}

function panel(left: number, title: string, series: readonly Series[], across: Range, up: Range): string[] {
  const { top, width, height } = PANEL;
  const x = (value: number) => left + (width * (value - across[0])) / (across[1] - across[0]);
  const line = (points: readonly Range[], style: string) =>
    `<polyline points="${points.map(([a, b]) => `${x(a).toFixed(1)},${heightOf(b, up).toFixed(1)}`).join(" ")}" fill="none" ${style}/>`;
  const frame = `x="${left}" y="${top}" width="${width}" height="${height}"`;
  const middle = 'text-anchor="middle"';
  return [
    text(left, top - 10, title, 'font-weight="bold"'),
    ...ticks(across).map(
      (at) =>
        line(
          [
            [at, up[0]],
            [at, up[1]],
          ],
          'stroke="#e5e5e5"',
        ) + text(x(at), top + height + 17, `${at}`, middle),
    ),
    ...ticks(up).map(
      (at) =>
        line(
          [
            [across[0], at],
            [across[1], at],
          ],
          'stroke="#e5e5e5"',
        ) + text(left - 7, heightOf(at, up) + 4, `${at}`, 'text-anchor="end"'),
    ),
    `<clipPath id="panel${left}"><rect ${frame}/></clipPath><g clip-path="url(#panel${left})">`,
    line(
      [
        [0, 0],
        [100, 100],
      ],
      'stroke="#999" stroke-dasharray="4 4"',
    ),
    ...series
      .toReversed()
      .map(({ policy, curve }) => line(curve, `stroke="${COLOURS[policy]}" stroke-width="2"`)),
    `</g><rect ${frame} fill="none" stroke="#777"/>`,
    text(left + width / 2, top + height + 40, "GPUs asked for (% of the cluster)", middle),
    text(-(top + height / 2), left - 40, "GPUs allocated (%)", `${middle} transform="rotate(-90)"`),
  ];
}

function finalOf({ curve }: Series): number {
  return curve.at(-1)?.[1] ?? 0;
}

/** Each label is level with the end of its line, or as near as the one above it allows. */
function labels(series: readonly Series[], up: Range): string[] {
  let y = PANEL.top - LEGEND_ROW;
  return series
    .toSorted((a, b) => finalOf(b) - finalOf(a))
    .map((one) => {
      y = Math.max(y + LEGEND_ROW, heightOf(finalOf(one), up) + 4);
      return text(
        LEGEND_LEFT,
        y,
        `${one.policy} ${finalOf(one).toFixed(2)}%`,
        `fill="${COLOURS[one.policy]}" font-weight="bold"`,
      );
    });
}

/** Allocation against demand: the whole run, and beside it the end, where policies differ. */
export function plotSvg(series: readonly Series[], seeds: number): string {
  const demand = Math.max(1, ...series.map(({ curve }) => curve.at(-1)?.[0] ?? 0));
  const finals = series.map(finalOf);
  const up: Range = [
    Math.max(0, Math.floor(Math.min(...finals) - 8)),
    Math.min(100, Math.ceil(Math.max(...finals) + 2)),
  ];
  const title = "GPU allocation against demand";
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${WIDTH}" height="${HEIGHT}" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" font-family="sans-serif" font-size="12" fill="#222">`,
    `<title>${title}</title><rect width="${WIDTH}" height="${HEIGHT}" fill="#fff"/>`,
    text(LEFTS[0], 28, title, 'font-size="17" font-weight="bold"'),
    text(
      LEFTS[0],
      47,
      `Mean of ${plural(seeds, "seed")}. On the dashed line, every job finds a place.`,
      'fill="#555"',
    ),
    ...panel(LEFTS[0], "The whole run", series, [0, demand], [0, 100]),
    ...panel(LEFTS[1], "The end, enlarged", series, [up[0], demand], up),
    ...labels(series, up),
    "</svg>\n",
  ].join("\n");
}
